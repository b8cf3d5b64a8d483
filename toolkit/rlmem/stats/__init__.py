"""The name under which the manual shows the formula language."""
