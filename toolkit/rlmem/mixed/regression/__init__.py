"""Models without random terms."""
