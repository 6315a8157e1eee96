"""Filling a spec's variables from a named set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from pgmuda.data.codec import Codec, Coding, Field
from pgmuda.data.dataset import Dataset
from pgmuda.data.named.benchmark import Benchmark
from pgmuda.data.named.catalog import build
from pgmuda.data.origin import Fresh, Origin
from pgmuda.data.request import Request
from pgmuda.data.split import Encoded, split_rows
from pgmuda.errors import DataError
from pgmuda.graph.schema import Slot, Type

_DOMAIN_FACTS = ("index", "graph")


def load(name: str, request: Request, slots: Sequence[Slot]) -> Dataset:
    for option in ("label", "domain", "target", "ignore", "bind", "types", "decimal", "encoding"):
        if getattr(request, option):
            raise DataError(
                f"{name} has its own columns and targets, so drop --{option.removesuffix('s')}"
            )
    for option in ("weight", "holdout_group", "holdout_time"):
        if getattr(request, option) is not None:
            raise DataError(f"{name} has no column for --{option.replace('_', '-')}, so drop it")
    data = build(name, request.data_dir)
    encoded = _encode(name, data, slots)
    target, everything = ~np.isin(data.domain, data.sources), np.ones(len(data.y), dtype=bool)
    train, test = (everything if mask is None else mask for mask in (data.train, data.test))
    split = split_rows(request, data.domain, target, everything, train, test)
    summary = [
        f"{name}: {split.train.sum():,} training rows ({(split.train & target).sum():,} of "
        f"targets) and {split.test.sum():,} test rows, in {len(data.domains)} domains "
        f"({len(encoded.codec.targets)} of targets).",
        ", ".join(f"{key}: {coding.type}" for key, coding in encoded.codec.codings.items()),
        *data.remarks,
    ]
    dataset = encoded.dataset(split, slots, summary)
    exam = evolve(dataset.test, groups=data.groups, true_index=data.true_index)
    return evolve(dataset, test=exam, caveats=data.caveats)


def reload(name: str, request: Request, codec: Codec) -> Fresh:
    if codec.name is None:
        raise DataError(f"this run was trained on your own data; give it such data, not {name}")
    if request.weight is not None:
        raise DataError(f"{name} has no column for --weight, so drop it")
    data = build(name, request.data_dir)
    slots = [Slot(variable, coding.role, coding.type) for variable, coding in codec.codings.items()]
    encoded = _encode(name, data, slots)
    domains = tuple(dict.fromkeys((*codec.domains, *data.domains)))
    position = np.array([domains.index(domain) for domain in data.domains])
    rows = np.arange(len(data.y)) if data.test is None else np.flatnonzero(data.test)
    exam = encoded.exam(rows, position[data.domain], ~np.isin(data.domain, data.sources))
    true_index = data.true_index if domains == data.domains else None
    columns = {"domain": np.array(data.domains)[data.domain[rows]]}
    if data.x.ndim == 2:
        columns |= zip(_columns("x", data.x), data.x[rows].T, strict=True)
    if data.classes:
        columns["y"] = np.array(data.classes)[data.y[rows]]
    else:
        columns |= zip(_columns("y", data.y), data.y[rows].T, strict=True)
    summary = (f"{name}: {len(rows):,} test rows in {len(data.domains)} domains.", *data.remarks)
    exam = evolve(exam, groups=data.groups, true_index=true_index, positions=np.arange(len(rows)))
    return Fresh(exam, domains, summary, Origin.of(columns))


def _encode(name: str, data: Benchmark, slots: Sequence[Slot]) -> Encoded:
    seen = [slot for slot in slots if slot.role in ("input", "observed")]
    inputs = [slot for slot in seen if slot.name not in _DOMAIN_FACTS]
    labels = [slot for slot in slots if slot.role == "label"]
    for kind, asked in (("input", inputs), ("label", labels)):
        if len(asked) > 1:
            names = " and ".join(f"`{slot.name}`" for slot in asked)
            raise DataError(
                f"{name} has one {kind}, but the spec asks for {names}; use your own data"
            )
    codings, features, answers = {}, {}, {}
    for slot in seen:
        array = _input(data.x, slot) if slot in inputs else _domain_fact(data, slot.name)
        codings[slot.name], features[slot.name] = _input_coding(slot, array), array
    for slot in labels:
        codings[slot.name], answers[slot.name] = _label(data, slot)
    for slot in (*seen, *labels):
        found = codings[slot.name].type
        if slot.declared not in (None, Type(found.kind), found):
            raise DataError(
                f"the spec declares `{slot.name}` as {slot.declared}, but in {name} it is "
                f"{found}; change the type, or leave it out"
            )
    targets = tuple(domain for i, domain in enumerate(data.domains) if i not in data.sources)
    codec = Codec(codings, data.domains, targets, "domain", name)

    def cells(variable: str, rows: NDArray[np.int64]) -> list[NDArray[Any]]:
        values = codec.decode(variable, (features | answers)[variable][rows])
        return list(values.T) if values.ndim == 2 else [values]

    return Encoded(
        codec,
        lambda rows: {variable: array[rows] for variable, array in features.items()},
        answers,
        cells,
    )


def _input(x: NDArray[Any], slot: Slot) -> NDArray[Any]:
    if x.dtype != np.uint8:
        return x.astype(np.float32)
    declared = slot.declared or Type("real")
    if declared.kind == "binary":
        x = (x > 127) * np.uint8(255)
    colour = (3, *x.shape[2:])
    return np.broadcast_to(x, (len(x), *colour)) if declared.shape == colour else x


def _domain_fact(data: Benchmark, name: str) -> NDArray[np.float32]:
    """Each row's true index within [0, 1], or its domain's row of the adjacency matrix."""
    order = np.arange(len(data.domains))[:, None]
    if name == "graph":
        table = np.abs(order - order.T) == 1 if data.graph is None else data.graph
    else:
        index = order if data.true_index is None else data.true_index
        table = (index - index.min(axis=0)) / np.ptp(index, axis=0)
    return table.astype(np.float32)[data.domain]


def _input_coding(slot: Slot, array: NDArray[Any]) -> Coding:
    image = array.dtype == np.uint8
    binary = slot.declared and slot.declared.kind == "binary" and (image or slot.name == "graph")
    stem = slot.name if slot.name in _DOMAIN_FACTS else "x"
    columns = ["image"] if image else _columns(stem, array)
    found = Type("binary" if binary else "real", array.shape[1:])
    return Coding(slot.role, found, tuple(map(Field, columns)), image)


def _label(data: Benchmark, slot: Slot) -> tuple[Coding, NDArray[Any]]:
    if not data.classes:
        fields = tuple(map(Field, _columns("y", data.y)))
        return Coding("label", Type("real", data.y.shape[1:]), fields), data.y
    fields = (Field("y", data.classes),)
    if slot.declared and slot.declared.kind == "binary" and len(data.classes) == 2:
        return Coding("label", Type("binary", (1,)), fields), data.y[:, None].astype(np.float64)
    return Coding("label", Type("class", (len(data.classes),)), fields), data.y


def _columns(stem: str, array: NDArray[Any]) -> list[str]:
    return [f"{stem}{number}" for number in range(1, array.shape[1] + 1)]
