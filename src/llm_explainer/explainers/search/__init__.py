"""`rank-search`: searching for the order of units that is most faithful."""
