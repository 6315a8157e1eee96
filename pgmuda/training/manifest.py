"""`run.json`: what, with the resolved spec, rebuilds a run's module and reads its data again."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen

from pgmuda.data.codec import Codec
from pgmuda.data.dataset import Dataset, Rows
from pgmuda.data.load import Request, canonical_name, load
from pgmuda.errors import DataError
from pgmuda.graph.schema import Schema, Slot, Stream, Type
from pgmuda.training.folder import FORMAT, MANIFEST, Folder


@frozen
class Manifest:
    seed: int
    schema: Schema
    codec: Codec
    rows: int
    fingerprint: str
    """Of the training rows, so that a run resumes only on its own data."""
    request: Request | None
    """None where the data was in memory."""
    slots: tuple[Slot, ...] = ()

    @classmethod
    def of(cls, dataset: Dataset, request: Request, seed: int) -> "Manifest":
        rows = dataset.train
        return cls(
            seed,
            dataset.schema,
            dataset.codec,
            len(rows),
            digest_of(rows),
            _portable(request),
            dataset.slots,
        )

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that it was trained on, or the folder of them."""
        data = self.request.data if self.request and not self.codec.name else []
        return tuple(map(Path, [data] if isinstance(data, str) else data))

    @property
    def data_title(self) -> str:
        """Empty for data in memory."""
        return self.codec.name or (self.files[0].stem if len(self.files) == 1 else "")

    def dataset(self, data_dir: Path | None = None) -> Dataset:
        """The data that the run was trained and scored on, split as it was then."""
        if self.request is None:
            raise DataError("this run was trained on data in memory; give it data with --data")
        try:
            dataset = load(evolve(self.request, data_dir=data_dir), self.slots)
        except DataError as error:
            raise DataError(f"the run's own data can't be read, so give --data: {error}") from error
        if digest_of(dataset.train) != self.fingerprint:
            raise DataError(
                f"{self.request.data} has changed since training; to use it as it is now, "
                "name it with --data"
            )
        return dataset

    def write(self, folder: Folder) -> None:
        schema = self.schema
        folder.write_json(
            MANIFEST,
            {
                "format": FORMAT,
                "pgmuda": version("pgmuda"),
                "seed": self.seed,
                "rows": self.rows,
                "fingerprint": self.fingerprint,
                "request": asdict(self.request) if self.request else None,
                "data": schema.name,
                "types": {name: [type_.kind, type_.shape] for name, type_ in schema.types.items()},
                "streams": [[stream.target, sorted(stream.labels)] for stream in schema.streams],
                "slots": [asdict(slot) for slot in self.slots],
                "codec": self.codec.to_json(),
            },
        )

    @classmethod
    def read(cls, folder: Folder) -> "Manifest":
        stored = folder.read_manifest()
        try:
            types = {
                name: Type(kind, tuple(shape)) for name, (kind, shape) in stored["types"].items()
            }
            streams = tuple(
                Stream(target, frozenset(labels)) for target, labels in stored["streams"]
            )
            return cls(
                stored["seed"],
                Schema(stored["data"], types, streams),
                Codec.from_json(stored["codec"]),
                int(stored["rows"]),
                stored["fingerprint"],
                Request(**stored["request"]) if stored["request"] else None,
                tuple(map(_slot, stored.get("slots", ()))),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise folder.damaged(MANIFEST, error) from error


def _slot(stored: dict[str, Any]) -> Slot:
    declared = stored["declared"]
    if declared:
        declared = Type(declared["kind"], declared["shape"] and tuple(declared["shape"]))
    return Slot(**stored | {"declared": declared})


def _portable(request: Request) -> Request | None:
    data: Any = request.data
    if isinstance(data, list | tuple) and all(isinstance(path, str | Path) for path in data):
        data = [_absolute(path) for path in data]
    elif isinstance(data, str | Path):
        data = canonical_name(data) or _absolute(data)
    else:
        return None
    return evolve(request, data=data, data_dir=None)


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().resolve())


def digest_of(rows: Rows) -> str:
    digest = hashlib.sha256()
    for column in (*rows.values.values(), *rows.known.values(), rows.domain, rows.target):
        # Images that stream from disk are too many to read for this.
        content = column if isinstance(column, np.ndarray) else np.array(column.shape)
        digest.update(np.ascontiguousarray(content).data)
    return digest.hexdigest()
