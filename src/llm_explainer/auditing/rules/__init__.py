"""The language of rules: what a rule is, where it matches, and the edits that switch it on and off."""
