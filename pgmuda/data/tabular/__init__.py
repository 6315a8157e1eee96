"""From a user's columns to a spec's variables."""

from pgmuda.data.tabular.loading import load
from pgmuda.data.tabular.reloading import reload

__all__ = ["load", "reload"]
