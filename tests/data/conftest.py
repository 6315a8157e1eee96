import numpy as np
import pytest

from pgmuda.data.load import Request, load
from pgmuda.graph.schema import Slot


@pytest.fixture
def slots():
    return [Slot("x", "input"), Slot("y", "label"), Slot("d", "domain")]


@pytest.fixture
def visits():
    """A small table as rows of text, with its header first."""
    rng = np.random.default_rng(0)
    return [["age", "blood pressure", "ward", "hospital", "outcome"]] + [
        [
            str(rng.integers(20, 90)),
            f"{rng.normal(120, 15):.1f}",
            str(rng.choice(["heart", "eye"])),
            ["north", "south", "east"][row % 3],
            str(rng.choice(["well", "ill"])),
        ]
        for row in range(90)
    ]


@pytest.fixture
def save(tmp_path):
    def save(rows, name="visits.csv", separator=","):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        text = rows if isinstance(rows, str) else "".join(separator.join(r) + "\n" for r in rows)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    return save


@pytest.fixture
def read(slots):
    def read(data, slots=slots, **options):
        defaults = {"label": "outcome", "domain": "hospital", "target": "north"}
        return load(Request(data, **defaults | options), slots)

    return read


@pytest.fixture
def training_view():
    """Everything that training is handed, in a form that compares bit for bit."""

    def view(dataset):
        train = dataset.train
        arrays = [*train.values.values(), *train.known.values(), train.domain, train.target]
        return [array[:].tobytes() for array in arrays], dataset.codec, dataset.schema

    return view
