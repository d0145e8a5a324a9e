"""An audit and a check in words, for a terminal and as a page."""
