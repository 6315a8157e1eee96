"""The way in: a request and a spec's variables give a data set."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from pgmuda.data import named, tabular
from pgmuda.data.codec import Codec
from pgmuda.data.dataset import Dataset
from pgmuda.data.origin import DataWarning, Fresh
from pgmuda.data.request import Request
from pgmuda.data.tabular.weighing import describe_weights, with_class_weights
from pgmuda.graph.schema import NAMED_SETS, Slot

__all__ = ["DataWarning", "Fresh", "Request", "canonical_name", "load", "reload"]


def canonical_name(data: Any) -> str | None:
    """The full name of a named set, or None for anything else. A `Path` is never a name."""
    if not isinstance(data, str) or data.lower() not in NAMED_SETS:
        return None
    return "tpt48:w-e" if data.lower() == "tpt48" else data.lower()


def load(request: Request, slots: Sequence[Slot], codec: Codec | None = None) -> Dataset:
    """Read the data, fit its codec, and split the target's labels off.

    With a run's stored `codec` nothing is fitted, so the rows come out as that run saw them.
    """
    if name := canonical_name(request.data):
        dataset = named.load(name, request, slots)
    else:
        dataset = tabular.load(request, slots, codec)
    dataset = evolve(dataset, train=evolve(dataset.train, zeros=dataset.codec.zeros()))
    dataset = with_class_weights(dataset, request)
    return evolve(dataset, summary=(*dataset.summary, *describe_weights(dataset, request)))


def reload(request: Request, codec: Codec) -> Fresh:
    """Read new data as an earlier `load` read its own. A named set gives its test rows."""
    if name := canonical_name(request.data):
        return named.reload(name, request, codec)
    return tabular.reload(request, codec)
