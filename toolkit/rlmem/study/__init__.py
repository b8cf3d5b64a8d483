"""The study file: reading it, running it and comparing its results with printed values."""
