"""`rank-search`: searching for the order that is most faithful, and saying what it found."""
