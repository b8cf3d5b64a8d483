"""The same models, fitted in R."""
