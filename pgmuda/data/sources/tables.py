"""Delimited text and Parquet, through DuckDB."""

from __future__ import annotations

import csv
import glob
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pgmuda.data.cells import NO_NUMBER, Cells, Text
from pgmuda.data.origin import Origin, connect
from pgmuda.data.sources.header import HEAD_ROWS, find_header
from pgmuda.data.sources.source import Query, Source, tidy_names
from pgmuda.errors import DataError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

_DIALECT = {"header": False, "quotechar": '"', "escapechar": '"'}
_SNIFF = """SELECT Delimiter FROM sniff_csv(
    ?, header = false, all_varchar = true, null_padding = true,
    quote = '"', escape = '"', comment = '', sample_size = 2048)"""
_ENCODING = "is not UTF-8 text; save it as `CSV UTF-8`"


def open_delimited(path: Path) -> Source:
    with _database(path) as db, path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(file, HEAD_ROWS))
        [(separator,)] = db.execute(_SNIFF, [_literal(path)]).fetchall()
        rows = list(csv.reader(lines, delimiter=separator))
    header, notes = find_header(rows, str(path))
    names = tidy_names(rows[header], str(path))
    columns = [f"c{place}" for place in range(len(names))]

    def relation(db: DuckDBPyConnection) -> DuckDBPyRelation:
        table = db.read_csv(
            _literal(path),
            sep=separator,
            skiprows=header + 1,
            columns=dict.fromkeys(columns, "VARCHAR"),
            auto_detect=False,
            hive_partitioning=False,
            **_DIALECT,  # type: ignore[arg-type]
        )
        blank = ", ".join(f"nullif(trim({column}), '')" for column in columns)
        return table.filter(f"coalesce({blank}) IS NOT NULL")

    body = [row for row in rows[header + 1 :] if len(row) >= len(names)]
    sample = {name: [row[place].strip() for row in body] for place, name in enumerate(names)}
    origin = Origin(names, relation, (path,))
    return Source(str(path), names, partial(_read, origin), origin, sample, notes=notes)


def open_parquet(path: Path) -> Source:
    with _database(path) as db:
        names = tidy_names(db.read_parquet(_literal(path)).columns, str(path))

    def relation(db: DuckDBPyConnection) -> DuckDBPyRelation:
        columns = ", ".join(f"#{place + 1} AS c{place}" for place in range(len(names)))
        return db.read_parquet(_literal(path)).select(columns)

    origin = Origin(names, relation, (path,))
    return Source(str(path), names, partial(_read, origin), origin)


def _literal(path: Path) -> str:
    """DuckDB takes every path as a pattern or an address."""
    return glob.escape(str(path.absolute()))


def _read(origin: Origin, query: Query) -> dict[str, Cells]:
    """One pass for the columns that are plainly numbers, and one for the rest."""
    column = {name: f"c{place}" for place, name in enumerate(origin.names)}
    cells: dict[str, Cells] = {}
    with _database(origin.files[0]) as db:
        table = origin.relation(db)
        kinds = dict(zip(origin.names, map(str, table.types), strict=True))
        if plain := [name for name in query.names if name not in query.as_text]:
            casts = [_number(column[name], kinds[name], query.decimal) for name in plain]
            fetched = db.execute(table.select(", ".join(casts)).sql_query()).fetchnumpy()
            for name in plain:
                if not np.ma.is_masked(numbers := fetched.pop(column[name])):
                    cells[name] = np.asarray(numbers)
        if rest := [name for name in query.names if name not in cells]:
            casts = [f"{column[name]}::VARCHAR AS {column[name]}" for name in rest]
            table.select(", ".join(casts)).create("words")
            for name in rest:
                words = db.table("words").select(column[name]).fetchnumpy()[column[name]]
                cells[name] = Text.of(words.tolist(), typed=False, decimal=query.decimal)
    return cells


def _number(column: str, kind: str, decimal: str | None) -> str:
    """SQL for a cell as a number: NaN where it is missing, NULL where it needs a closer look."""
    if kind != "VARCHAR":
        cast = "NULL::DOUBLE" if kind == "BOOLEAN" else f"try_cast({column} AS DOUBLE)"
        return f"CASE WHEN {column} IS NULL THEN 'nan'::DOUBLE ELSE {cast} END AS {column}"
    # DuckDB reads `007` and `20_24` as numbers, but they may be codes.
    doubtful = f"({column} >= '00' AND {column} < '0:') OR contains({column}, '_')"
    text = column
    if decimal == ",":
        doubtful, text = f"{doubtful} OR contains({column}, '.')", f"replace({column}, ',', '.')"
    missing = ", ".join(f"'{word}'" for word in sorted(NO_NUMBER))
    return f"""coalesce(
        CASE WHEN NOT ({doubtful}) THEN try_cast({text} AS DOUBLE) END,
        CASE WHEN {column} IS NULL OR lower(trim({column})) IN ({missing}) THEN 'nan'::DOUBLE END
    ) AS {column}"""


@contextmanager
def _database(path: Path) -> Iterator[DuckDBPyConnection]:
    import duckdb

    try:
        with connect() as db:
            yield db
    except UnicodeDecodeError as error:
        raise DataError(f"{path} {_ENCODING}") from error
    except (duckdb.Error, csv.Error) as error:
        if "Invalid unicode" in str(error):
            raise DataError(f"{path} {_ENCODING}") from error
        if "sniffing" in str(error):
            raise DataError(
                f"{path} is not a table, or has an unclosed quote or mixed line endings; "
                "export it again as CSV"
            ) from error
        cause = str(error).partition("Error: ")[2] or str(error)
        lines = [line[:120] for line in cause.partition("Possible")[0].splitlines() if line][:3]
        raise DataError(
            f"can't read {path}: {'. '.join(lines)}. Correct the file, or export it again"
        ) from error
