"""A model to its plate diagram."""
