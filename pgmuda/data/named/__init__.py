"""The data sets that are known by name."""

from pgmuda.data.named.catalog import Entry, fetch, listing
from pgmuda.data.named.fill import load, reload

__all__ = ["Entry", "fetch", "listing", "load", "reload"]
