"""The benchmark command. Each function named `measure_...` in this package is one of its subcommands."""
