"""From estimates to tests and intervals."""
