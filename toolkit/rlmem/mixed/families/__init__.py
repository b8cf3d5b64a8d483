"""The distributions of an outcome, one object each."""
