"""Statements to a checked model: variables, plates, factors and the guide."""
