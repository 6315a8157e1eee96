"""A model and its objective to Pyro code, LaTeX and text."""
