"""The random-effects matrix, its cross-products, and the system of equations that they form."""
