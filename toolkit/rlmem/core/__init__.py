"""What every other package shares: errors, the result type, seeds and workers."""
