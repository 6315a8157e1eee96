import csv
from pathlib import Path

import duckdb
import numpy as np
import pytest

from pgmuda.data.load import Request, reload
from pgmuda.data.write import write_predictions, write_table
from pgmuda.errors import DataError


def rows_of(path, separator=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))


@pytest.fixture
def fresh_from(visits, save, read):
    codec = read(save(visits, "training.csv")).codec
    return lambda data: reload(Request(data), codec)


def test_the_input_comes_back_as_it_was(visits, save, fresh_from, tmp_path):
    visits[1][:2] = "007", "1.50"
    visits[0][4] = "prediction"
    write_predictions(fresh_from(save(visits)), {"prediction": np.arange(90)}, tmp_path / "o.tsv")
    header, *rows = rows_of(tmp_path / "o.tsv", "\t")
    assert header[4:] == ["input_prediction", "prediction"]
    assert rows == [[*row, str(number)] for number, row in enumerate(visits[1:])]


def test_several_files_stay_in_order(visits, save, fresh_from, tmp_path):
    columns = {name: np.array(column) for name, *column in zip(*visits, strict=True)}
    np.savez(tmp_path / "a's.npz", **columns)
    fresh = fresh_from([save(visits, "b.csv"), tmp_path / "a's.npz"])
    write_predictions(fresh, {"p": np.arange(180.0)}, tmp_path / "o.parquet")
    rows = duckdb.read_parquet(str(tmp_path / "o.parquet")).fetchall()
    assert [list(row[:5]) for row in rows] == visits[1:] * 2
    assert [row[5:] for row in rows[89:91]] == [("b", 89), ("a's", 90)]


def test_formulas_stay_text(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", " +cmd", "-1.5e3", 'say "hi", <b>\nbye']
    write_table({'=a"b': cells, "n": -np.ones(6, dtype=int)}, tmp_path / "o.csv")
    header, *rows = rows_of(tmp_path / "o.csv")
    assert header == ["'=a\"b", "n"]
    assert rows == [["'" + cell, "-1"] for cell in cells[:4]] + [[cell, "-1"] for cell in cells[4:]]


def test_nothing_is_lost(visits, save, fresh_from, tmp_path, monkeypatch):
    path, old = save(visits), save("old\n", "old.csv")
    fresh, new = fresh_from(path), {"prediction": np.zeros(90)}
    (tmp_path / "link.csv").symlink_to(path)
    for output, message in (("link.csv", "is the input"), ("o.xlsx", "end its name")):
        with pytest.raises(DataError, match=message):
            write_predictions(fresh, new, tmp_path / output)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = set(tmp_path.iterdir())
    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(DataError, match="No space left"):
        write_predictions(fresh, new, old)
    assert (rows_of(path), rows_of(old), set(tmp_path.iterdir())) == (visits, [["old"]], before)
