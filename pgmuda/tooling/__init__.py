"""Support for editors and highlighters."""
