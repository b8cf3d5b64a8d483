"""Linear, generalised and ordinal mixed models, and what is computed from their fits."""
