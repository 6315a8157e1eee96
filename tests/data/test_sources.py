import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from pgmuda.data.load import Request, load, reload
from pgmuda.data.sources import images
from pgmuda.errors import DataError
from pgmuda.graph.schema import Slot, Type

SPELLINGS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: "Visits, 2024\n\n" + text,
    "title of two lines": lambda text: '"Visits\n2024",,,,\n,,,,\n' + text,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,\n", 5) + "\n",
    "padding": lambda text: text.replace(",", " , "),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "index": lambda text: "".join(f"{i or ''},{row}\n" for i, row in enumerate(text.splitlines())),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_one_table(spelling, visits, save, read, training_view):
    plain = save(visits)
    other = save(SPELLINGS[spelling](plain.read_text()), "other [1]*.csv")
    assert training_view(read(other)) == training_view(read(plain))


def test_formats_of_one_table(visits, save, read, training_view, tmp_path):
    path = save(visits)
    frame = pd.read_csv(path)
    duckdb.read_csv(str(path)).write_parquet(str(tmp_path / "t.parquet"))
    arrays = {name: np.array(frame[name].tolist()) for name in frame}
    np.savez(tmp_path / "t.npz", **arrays)
    book = openpyxl.Workbook()
    for row in (["Visits"], [], list(frame), *frame.itertuples(index=False)):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    files = [tmp_path / f"t.{suffix}" for suffix in ("parquet", "npz", "xlsx")]
    for data in (frame, frame.convert_dtypes(), arrays, *files):
        assert training_view(read(data)) == training_view(read(path))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"a,hospital,outcome\n", "no rows"),
        ("t.csv", b"a,a,hospital,outcome\n1,2,3,4\n", "two columns named `a`"),
        ("t.csv", b"1.5,2,3\n4,5,6\n", "where the column names should be"),
        ("t.csv", b"a,hospital,outcome\n1,caf\x81,3\n", "--encoding"),
        ("t.csv", b"a,hospital,outcome\n" + b"1,n,3\n" * 20 + b"1,n\n", "Line: 22"),
        ("t.csv", b"a,hospital,outcome\n" + b"1,n,3\n" * 20 + b"1,5,n,3\n", "Line: 22"),
        ("t.parquet", b"PAR1", "can't read"),
        ("t.xlsx", b"PK", "can't read"),
        ("t.npz", b"PK", "can't read"),
        ("t.json", b"{}", "save it as"),
    ],
)
def test_bad_files(name, content, message, read, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        read(tmp_path / name)


def test_one_file_per_domain(visits, save, read, tmp_path):
    save([row[:3] + row[4:] for row in visits], "sites/site-10.csv")
    recased = [["WARD", "Blood Pressure", "Age"], *(row[2::-1] for row in visits[1:])]
    lone = save(recased, "sites/site-11.tsv", "\t")
    data = read(tmp_path / "sites", domain=None, target=(), holdout=0)
    assert (data.codec.domains, data.codec.targets) == (("10", "11"), ("11",))
    x = data.train.values["x"]
    assert np.array_equal(np.unique(x[:90], axis=0), np.unique(x[90:], axis=0))
    assert set(reload(Request(lone), data.codec).exam.rows.domain) == {1}
    assert set(reload(Request(save(visits)), data.codec).exam.rows.domain) == {-1}
    save([row[1:3] for row in visits], "sites/site-12.csv")
    with pytest.raises(DataError, match=r"site-12.csv has no column `age`"):
        read(tmp_path / "sites", domain=None, target=())


@pytest.mark.parametrize("target", ["red", "winequality-red"])
def test_wine(target, read, data_dir):
    data = read(data_dir / "wine", label="quality", domain=None, target=target)
    assert data.train.target.sum() == 1599
    assert data.codec.classes("y") == tuple(range(3, 10))
    assert "read as CLASSES" in data.summary[-1]


def test_arrays(slots):
    rng = np.random.default_rng(0)
    y = [True, False, None] * 10
    data = load(Request({"X": rng.normal(size=(30, 3)), "y": y}), slots)
    assert data.codec.decode("y", [1, 0]).tolist() == [True, False]
    assert (data.train.target.sum(), data.codec.domains) == (10, ("all",))
    with pytest.raises(DataError, match="had 3 columns in training, but has 4"):
        reload(Request({"X": np.ones((2, 4))}), data.codec)
    pixels = rng.integers(0, 256, (30, 5, 6, 3), dtype=np.uint8)
    data = load(Request({"pixels": pixels, "y": y}), slots)
    assert np.array_equal(data.test.rows.values["x"][0], pixels[2].transpose(2, 0, 1))
    series = rng.normal(5, 3, (30, 4, 2))
    data = load(Request({"x": series}), slots[:1])
    assert data.codec.log_jacobian("x") == pytest.approx(-8 * np.log(series.std()))
    with pytest.raises(DataError, match="same number of rows"):
        load(Request({"x": series, "y": y[1:]}), slots)


def picture_folder(root, target_classes):
    for shade in range(12):
        source = f"photo/{'cat' if shade % 2 else 'dog'}/{shade}.png"
        place = source if shade < 8 else f"sketch/{target_classes[shade - 8]}"
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 4), 20 * shade).save(root / place)
    return root


def test_image_folders(slots, tmp_path, monkeypatch, training_view):
    folder = picture_folder(tmp_path, ["a.png", "b.png", "c.png", "d.png"])
    data = load(Request(folder), slots)
    assert (data.codec.targets, data.codec.classes("y")) == (("sketch",), ("cat", "dog"))
    assert data.schema.types["x"] == Type("real", (1, 4, 6))
    known = data.train.known["y"]
    assert (data.train.values["x"][known, 0, 0, 0] // 20 % 2 != data.train.values["y"][known]).all()
    colour = load(Request(folder), [Slot("x", "input", Type("real", (3, 8, 8)))])
    assert colour.train.values["x"].shape == (12, 3, 8, 8)
    fresh = reload(Request(folder / "sketch"), data.codec)
    assert fresh.exam.rows.values["x"][:, 0, 0, 0].tolist() == [160, 180, 200, 220]

    monkeypatch.setattr(images, "IN_MEMORY_BYTES", 0)
    streamed = load(Request(folder), slots)
    assert isinstance(streamed.train.values["x"], images.ImageFiles)
    assert training_view(streamed) == training_view(data)
    (folder / "sketch" / "e.png").write_bytes(b"not a picture")
    with pytest.raises(DataError, match=r"e\.png"):
        load(Request(folder), slots)


def test_target_class_folders_reach_nothing(slots, tmp_path, training_view):
    first = picture_folder(tmp_path / "a", ["cat/1.png", "dog/1.png", "cat/2.png", "dog/2.png"])
    second = picture_folder(tmp_path / "b", ["fox/1.png", "cat/1.png", "dog/2.png", "cat/2.png"])
    views = [training_view(load(Request(root, target="sketch"), slots)) for root in (first, second)]
    assert views[0] == views[1]


def test_commas_and_points_between_semicolons(save, slots):
    data = load(Request(save("a;b;y\n1,5;2,5;0,5\n3,5;0,25;1,5\n")), slots)
    assert data.codec.decode("x", [0, 0]).tolist() == [2.5, 1.375]
    path = save("a;y\n1.200;no\n3.400;yes\n")
    with pytest.raises(DataError, match="--decimal"):
        load(Request(path), slots)
    assert load(Request(path, decimal=","), slots).codec.decode("x", [0]) == [2300]


def test_domains_that_look_like_numbers(save, slots):
    data = load(Request(save("x,d\n1,1.1\n2,1.10\n4,007\n"), target="1.10"), slots[::2])
    assert (data.codec.domains, data.codec.targets) == (("1.1", "1.10", "007"), ("1.10",))
