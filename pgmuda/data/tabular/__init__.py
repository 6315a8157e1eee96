"""From a user's columns to a spec's variables."""

from pgmuda.data.tabular.loading import load, reload

__all__ = ["load", "reload"]
