"""How code proposes rules. Nothing here sees a held-out document."""
