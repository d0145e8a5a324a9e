"""A whole run as one report: Zhou et al.'s study, and checks on it."""
