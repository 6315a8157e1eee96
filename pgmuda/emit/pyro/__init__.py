"""The generated Pyro module."""
