"""From MIMIC-III, PhysioNet 2012 or a long table to one cohort type."""
