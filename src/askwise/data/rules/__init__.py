"""The rule language: its grammar, the values that a rule names, and what a rule makes of each row."""
