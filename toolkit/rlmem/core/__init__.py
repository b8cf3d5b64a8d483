"""What every other package shares: errors, the result type, the registry of analyses, seeds and workers."""
