"""The compiled trial loop, and a model bound to it."""
