"""A fitted model: its tables, predictions and simulated outcomes."""
