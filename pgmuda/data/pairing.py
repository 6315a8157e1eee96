"""A spec says what to load, and what is loaded settles the spec."""

from collections.abc import Mapping
from pathlib import Path

from pgmuda.data.dataset import Dataset
from pgmuda.data.load import Request, canonical_name, load
from pgmuda.errors import CeilingError
from pgmuda.graph.layers import find_spec
from pgmuda.graph.schema import Schema
from pgmuda.objective.spec import Spec, read_slots, read_spec
from pgmuda.syntax.source import Source


def pair(
    spec: str | Path | Source, request: Request, overrides: Mapping[str, object]
) -> tuple[Spec, Dataset]:
    source = spec if isinstance(spec, Source) else find_spec(spec)
    dataset = load(request, read_slots(source, Schema(canonical_name(request.data)), overrides))
    settled = read_spec(source, dataset.schema, overrides)
    if settled.settings.ceiling and not request.joint:
        raise CeilingError(
            f"{settled.model.name} is a ceiling, which trains on the target's labels; "
            "add --joint to reveal them"
        )
    return settled, dataset
