"""A compiled model and its data to a run folder."""
