"""What is computed from finished fits: marginal means, comparisons and R-squared."""
