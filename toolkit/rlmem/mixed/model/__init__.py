"""From a formula and data to a model that is checked and ready to be fitted."""
