"""Finding the encoding that a given loader reads fastest."""
