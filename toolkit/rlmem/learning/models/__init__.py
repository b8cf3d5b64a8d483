"""Declaring a learning model, and the built-in ones."""
