"""Which parts of a prompt its decisions turn on."""
