"""A model to its bound, its objective and a plan that computes them."""
