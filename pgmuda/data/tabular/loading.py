"""Reading a user's data: first to fit a codec, and later with it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from pgmuda.data.codec import Codec, Coding
from pgmuda.data.dataset import Dataset
from pgmuda.data.origin import Fresh
from pgmuda.data.request import Request
from pgmuda.data.sources import Source, open_source
from pgmuda.data.sources.source import DOMAIN, LABEL, Query
from pgmuda.data.split import MAX_HELD_OUT, Index, Mask, Split, draw, split_rows
from pgmuda.data.tabular import domains as naming
from pgmuda.data.tabular.binding import Binding, bind
from pgmuda.data.tabular.encoding import encode
from pgmuda.data.tabular.fitting import choose_kind, fit
from pgmuda.data.tabular.summary import describe_domains, describe_variables, listed
from pgmuda.data.tabular.table import Table, read_table
from pgmuda.errors import DataError
from pgmuda.graph.schema import Slot


def load(request: Request, slots: Sequence[Slot], stored: Codec | None = None) -> Dataset:
    source = open_source(request.data)
    binding = bind(source, request, slots)
    variables = [slot for slot in slots if slot.name in binding.columns]
    prefix = source.file_prefix if binding.domain == DOMAIN else None
    table = read_table(source, _query(request, binding, variables))
    if binding.unused:
        table.note(f"no variable takes {listed(binding.unused)}.")
    if request.label and not any(slot.role == "label" for slot in slots):
        table.note("the spec has no label, so --label only keeps its columns from the inputs.")
    given = {
        slot.name: _given(table, binding.columns[slot.name])
        for slot in variables
        if slot.role == "label"
    }
    everything = np.ones(len(table), dtype=bool)
    labelled = np.any(list(given.values()), axis=0) if given else everything

    if binding.domain:
        table = naming.without_prefix(table, binding.domain, prefix)
        domains, domain = naming.find_domains(
            table, binding.domain, binding.domain in binding.types
        )
        targets = naming.find_targets(request.target, prefix, domains, domain, labelled)
        target = np.array([name in targets for name in domains])[domain]
    elif request.target:
        raise DataError("--target names domains, so say which column holds them with --domain")
    else:
        domains, domain = (naming.ONLY_DOMAIN,), np.zeros(len(table), dtype=np.int64)
        targets, target = (), ~labelled
    if given and not target.any():
        table.note(
            "every row is a source row, so nothing is adapted to; see --domain and --target."
        )

    split = split_rows(request, domain, target, labelled & bool(given), everything, target)

    def rows(slot: Slot) -> Mask:
        return split.visible & given[slot.name] if slot.name in given else split.train

    for slot in variables:
        if not rows(slot).any():
            raise DataError(
                f"no source row has a label in `{binding.columns[slot.name][0]}`; "
                "check --label, and leave a labelled domain out of --target"
            )
    if stored:
        _require_as_trained(stored, table, domains)
        kinds = {name: coding.type.kind for name, coding in stored.codings.items()}
    else:
        kinds = {slot.name: choose_kind(table, slot, binding, rows(slot)) for slot in variables}
    checked = split.visible
    if given:
        strata = [domain] + [
            table.positions(column, list(table.categories(column, checked, exact=True)))
            for name in given
            if kinds[name] in ("class", "binary")
            for column in binding.columns[name]
        ]
        split = _hold_out(split, labelled & ~target, request.holdout, strata)
    codec = stored or Codec(
        {slot.name: fit(table, slot, kinds[slot.name], binding, rows(slot)) for slot in variables},
        domains,
        targets,
        binding.domain,
        file_prefix=prefix,
        widths={name: len(group) for name, group in source.groups.items()},
    )
    encoded = encode(table, codec, checked)
    held = (split.test & ~target).sum()
    summary = (
        f"{source.title}: {len(table):,} rows, {target.sum():,} of them target rows"
        + (f"; {held:,} source rows are held out for scoring." if held else "."),
        *describe_variables(encoded, split.visible),
        *(describe_domains(domains, targets, domain) if binding.domain else ()),
        *table.notes,
    )
    return evolve(encoded.dataset(split, slots, summary), origin=source.origin)


def _require_as_trained(codec: Codec, table: Table, domains: Sequence[str]) -> None:
    needed = [column for name in codec.codings for column in codec.columns(name)]
    if lost := [column for column in needed if column not in table.cells]:
        raise DataError(f"it has changed since training, and now lacks {listed(lost)}")
    if tuple(domains) != codec.domains:
        raise DataError("it has changed since training, and now has other domains")


def _query(request: Request, binding: Binding, variables: Sequence[Slot]) -> Query:
    domain = [binding.domain] if binding.domain else []
    names = [column for columns in binding.columns.values() for column in columns]
    labels = [c for slot in variables if slot.role == "label" for c in binding.columns[slot.name]]
    classes = [c for c, kind in binding.types.items() if kind == "class"]
    sizes = (
        s.declared.shape for s in variables if s.declared and "image" in binding.columns[s.name]
    )
    unique = list(dict.fromkeys(names + domain))
    return Query(unique, domain + classes, request.decimal, next(sizes, None), labels)


def _given(table: Table, columns: Sequence[str]) -> Mask:
    """The rows that have a label in all of these columns."""
    for column in columns:
        if table.is_tensor(column):
            raise DataError(f"the label `{column}` must be a value or a vector in each row")
    present = np.array([table.present(column) for column in columns])
    if (present.any(0) & ~present.all(0)).any():
        table.note(
            f"rows with only some of {listed(columns)} count as unlabelled; to use them, "
            "give each column its own label in the spec."
        )
    return np.all(present, axis=0)


def _hold_out(split: Split, candidates: Mask, share: float, strata: Sequence[Any]) -> Split:
    """Move a share of the rows from training to the test, but never a domain's or class's last."""
    count = min(MAX_HELD_OUT, int(share * candidates.sum()))
    rows, free = np.flatnonzero(candidates), candidates.copy()
    for stratum in strata:
        free[rows[np.unique(stratum[rows], return_index=True)[1]]] = False
    held = draw(free, count, seed=3)
    return evolve(
        split, train=split.train & ~held, visible=split.visible & ~held, test=split.test | held
    )


def reload(request: Request, codec: Codec) -> Fresh:
    source = open_source(request.data)
    codings = _matched(source, request, codec)
    column = _domain_column(source, request, codec)
    fields = [(coding, item) for coding in codings.values() for item in coding.fields]
    domain_columns = [column] if column else []
    query = Query(
        list(dict.fromkeys([item.column for _, item in fields] + domain_columns)),
        [item.column for _, item in fields if item.categories] + domain_columns,
        request.decimal,
        next((coding.shape for coding in codings.values() if coding.image), None),
        [item.column for coding, item in fields if coding.role == "label"],
    )
    table = read_table(source, query)
    if column:
        table = naming.without_prefix(table, column, codec.file_prefix)
        domains, domain = naming.extend_domains(table, column, codec.domains)
    else:
        domains, domain = codec.domains, _domain_of_file(source, codec, len(table))
    targets = (*codec.targets, *domains[len(codec.domains) :])
    if request.target:
        targets = naming.named_domains(request.target, codec.file_prefix, domains)
    sources = [i for i, name in enumerate(domains) if name not in targets]
    target = ~np.isin(domain, sources if codec.domain_column else [])
    nothing = np.zeros(len(table), dtype=bool)
    encoded = encode(table, evolve(codec, codings={**codec.codings, **codings}), visible=nothing)
    exam = encoded.exam(np.arange(len(table)), domain, target)
    if unseen := domains[len(codec.domains) :]:
        table.note(f"training never saw the domains {listed(unseen)}.")
    summary = (f"{source.title}: {len(table):,} rows.", *table.notes)
    return Fresh(exam, domains, summary, source.origin, tuple(table.warnings))


def _matched(source: Source, request: Request, codec: Codec) -> Mapping[str, Coding]:
    """The codings under this data's column names. A label that it lacks is left out."""
    labels = [name for name, coding in codec.codings.items() if coding.role == "label"]
    for array, width in codec.widths.items():
        if len(source.find(array)) not in (0, width):
            raise DataError(
                f"`{array}` had {width:,} columns in training, but has {len(source.find(array)):,}"
            )
    codings = {}
    for name, coding in codec.codings.items():
        names = request.bind.get(name) or (request.label if labels == [name] else ())
        if name in labels and not names and not all(map(source.find, codec.columns(name))):
            if len(labels) > 1 or len(coding.fields) > 1 or not source.find(LABEL):
                continue
            names = (LABEL,)
        columns = source.require(names or codec.columns(name), f"which the run needs for `{name}`")
        if len(columns) != len(coding.fields):
            raise DataError(
                f"`{name}` was trained on {len(coding.fields):,} columns, but is given "
                f"{len(columns):,}; give it the same ones"
            )
        pairs = zip(coding.fields, columns, strict=True)
        codings[name] = evolve(coding, fields=tuple(evolve(f, column=c) for f, c in pairs))
    if not codings:
        raise DataError(f"{source.title} has none of the run's columns")
    return codings


def _domain_column(source: Source, request: Request, codec: Codec) -> str | None:
    if request.domain is not None:
        return source.require([request.domain], "for --domain")[0]
    found = source.find(codec.domain_column) if codec.domain_column else ()
    # Files' names are domains only for a run whose domains were files.
    by_file = found == (DOMAIN,) and source.file_prefix is not None
    return found[0] if found and not (by_file and codec.file_prefix is None) else None


def _domain_of_file(source: Source, codec: Codec, rows: int) -> Index:
    """The domain of data without a column for it: its file's name, the only one, or -1."""
    place = 0 if len(codec.domains) == 1 else -1
    if codec.file_prefix is not None and len(source.origin.files) == 1:
        stem = source.origin.files[0].stem.removeprefix(codec.file_prefix)
        place = codec.domains.index(stem) if stem in codec.domains else place
    return np.full(rows, place, dtype=np.int64)
