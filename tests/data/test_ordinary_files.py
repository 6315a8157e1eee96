"""Files as people save them give what a clean file gives, or an error that names the cause."""

import gzip

import numpy as np
import openpyxl
import pytest
from PIL import Image

from pgmuda.api.inputs import as_request
from pgmuda.data.load import Request, load, reload
from pgmuda.errors import DataError
from pgmuda.graph.schema import Slot, Type

SAVED = {
    "Windows-1252": lambda text: text.encode("cp1252"),
    "UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "UTF-16, big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "mixed line endings": lambda text: text.replace("\n", "\r\n", 9).encode(),
    "old Mac line endings": lambda text: text.replace("\n", "\r").encode(),
    "lines of spaces": lambda text: (text.replace("\n", "\n  \n", 3) + " ").encode(),
    "a wrapped name": lambda text: (
        text.replace("\n", "\r\n").replace("blood pressure", '"blood\npressure"').encode()
    ),
    "a wrapped name under a title": lambda text: (
        "Visits\n\n" + text.replace("blood pressure", '"blood\npressure"')
    ).encode(),
    "units": lambda text: text.replace("\n", "\nyears,mmHg,-,,\n", 1).encode(),
    "totals": lambda text: (text + "Total,10803.5,,,\n,,,,\n").encode(),
    "one padded number": lambda text: text.replace("\n", "\n0", 1).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving_one_table(way, visits, save, read, training_view, tmp_path):
    plain = save(save(visits).read_text().replace("eye", "œil"))
    (other := tmp_path / "other.csv").write_bytes(SAVED[way](plain.read_text("utf-8")))
    data = read(plain)
    assert training_view(read(other)) == training_view(data)
    new, same = (reload(Request(path), data.codec).exam.rows for path in (other, plain))
    assert np.array_equal(new.values["x"], same.values["x"])


def test_a_named_encoding_is_remembered(visits, save, read, tmp_path):
    text = save(visits).read_text().replace("eye", "глаз")
    (path := tmp_path / "ru.csv").write_bytes(text.encode("cp1251"))
    assert "--encoding" in " ".join(read(path).summary)
    codec = read(path, encoding="cp1251").codec
    assert codec.codings["x"].fields[2].categories == ("heart", "глаз")
    assert not reload(Request(path), codec).notes and not reload(Request(save(text)), codec).notes
    with pytest.raises(DataError, match="is not utf-8 text"):
        read(path, encoding="utf-8")
    with pytest.raises(DataError, match="not a text encoding"):
        read(path, encoding="hex")


def test_compressed_files_name_their_domains(visits, save, read, training_view, tmp_path):
    packed = gzip.compress(save(visits).read_bytes())
    (folder := tmp_path / "sites").mkdir()
    for name in ("a.csv.gz", "b.csv.gz"):
        (folder / name).write_bytes(packed)
    assert training_view(read(folder / "a.csv.gz")) == training_view(read(save(visits)))
    assert read(folder, domain=None, target="b").codec.domains == ("a", "b")
    (folder / "a.csv.gz").write_bytes(packed[:50])
    with pytest.raises(DataError, match="can't unpack"):
        read(folder / "a.csv.gz")


@pytest.mark.parametrize("title", [[], [["Visits", "2024", "", "", ""]]])
def test_blank_names_lose_no_row_or_column(title, visits, save, read, training_view):
    plain = training_view(read(save(visits)))
    data = read(save([*title, ["age", "", "", "hospital", "outcome"], *visits[1:]]))
    assert data.codec.columns("x") == ("age", "unnamed 2", "unnamed 3")
    assert training_view(data)[0] == plain[0]


def test_a_picture_among_tables_is_passed_over_aloud(visits, save, read, tmp_path):
    save(visits, "sites/a.csv"), save(visits, "sites/b.csv")
    Image.new("L", (4, 4)).save(tmp_path / "sites" / "chart.png")
    data = read(tmp_path / "sites", domain=None, target="b")
    assert data.codec.domains == ("a", "b") and "chart.png" in " ".join(data.summary)


@pytest.mark.parametrize("separator", [",", "\t"])
def test_lists_of_codes_change_no_other_column(separator, save, slots):
    rows = [["pay", "ticks", "y"]] + [[f'"7{n},600"', f'"1,{2 + n % 2}"', ""] for n in range(9)]
    path = save(rows, separator=separator)
    with pytest.raises(DataError, match=r"`pay` has `70,600`.*--decimal"):
        load(Request(path, ignore="y"), slots[:1])
    data = load(Request(path, ignore="y", decimal="."), slots[:1])
    pay, ticks = data.codec.codings["x"].fields
    assert (pay.center, ticks.categories) == (74600, ("1,2", "1,3"))


def test_each_file_has_its_own_decimal_mark(save, slots):
    files = [save("a,b\n1.250,0.5\n", "en.csv"), save("a;b\n1,750;2,5 €\n", "de.csv")]
    assert load(Request(files), slots[:1]).codec.decode("x", [0, 0]).tolist() == [1.5, 1.5]


def test_a_doubtful_point_is_found_beyond_the_first_rows(save, slots):
    with pytest.raises(DataError, match=r"`1\.200` in data row 301, whose point"):
        load(Request(save("a;b\n" + "5;1\n7;2\n" * 150 + "1.200;3\n")), slots[:1])


@pytest.mark.parametrize(
    ("trained", "decimal", "new", "number"),
    [
        (["2.582", "4.271"], ",", "9.900", 9900),
        (["2.582", "4.271"], ",", "9900.5", 9900.5),
        (["2,582", "4,271"], ".", "9,900", 9900),
        (["2,5", "4,25"], None, "3,125", 3.125),
        (["2,5", "4,25"], None, "3.125", 3.125),
        (["45%", "80%"], None, "0.6", 0.6),
        (["45%", "80%"], None, "60", 0.6),
        (["0.45", "0.8"], None, "60%", 0.6),
        (["45.5", "80"], None, "60%", 60),
        (["0", "1", "1"], None, "TRUE", 1),
    ],
)
def test_new_numbers_are_read_as_in_training(trained, decimal, new, number, save, slots):
    rows = [["a", "b"], *([cell, str(n)] for n, cell in enumerate(trained))]
    codec = load(Request(save(rows, separator="\t"), decimal=decimal), slots[:1]).codec
    fresh = reload(Request(save(f"a\tb\n{new}\t1\n", "new.tsv")), codec)
    assert codec.decode("x", fresh.exam.rows.values["x"])[0, 0] == pytest.approx(number)


def test_percentages_are_the_same_in_text_and_in_excel(save, slots, tmp_path):
    book = openpyxl.Workbook()
    for row in (["a"], [0.45], [0.8]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for path in (tmp_path / "a.xlsx", save("a\n45%\n80%\n")):
        assert load(Request(path), slots[:1]).codec.decode("x", [0]) == [0.625]
    with pytest.raises(DataError, match="`80` in data row 2, but other cells have a percent"):
        load(Request(save("a\n45%\n80\n")), slots[:1])


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        ("False True", "0 1"),
        ("no yes", "FALSE TRUE"),
        ("False 1 0 TRUE", "no yes"),
        ("007 012", "7 12"),
    ],
)
def test_flags_and_codes_match_in_another_spelling(trained, new, save, slots):
    codec = load(Request(save([["a"], *zip(trained.split() * 5)])), slots[:1]).codec
    fresh = reload(Request(save([["a"], *zip(new.split())], "new.csv")), codec)
    assert fresh.exam.rows.values["x"].tolist() == [[1, 0], [0, 1]] and not fresh.notes


def test_a_minus_may_follow_its_number(save):
    data = load(Request(save("a;b\n1.200,5-;1\n7,5;2\n")), [Slot("x", "input", standardize=False)])
    assert sorted(data.train.values["x"][:, 0]) == [-1200.5, 7.5]


def test_an_unnamed_first_column_is_left_out_only_if_it_is_an_index(visits, save, read):
    ages = read(save([["", *visits[0][1:]], *visits[1:]]))
    assert ages.codec.columns("x") == ("unnamed 1", "blood pressure", "ward")
    joined = ["", *(str(3 * row % 100) for row in range(90))]
    indexed = read(save([[index, *row] for index, row in zip(joined, visits, strict=True)]))
    assert indexed.codec.columns("x") == ("age", "blood pressure", "ward")


@pytest.mark.parametrize("trained", [[False, True], ["N", "Y"], ["f", "t"]])
def test_a_flag_may_come_as_letters(trained):
    codec = load(Request({"a": trained * 10}), [Slot("x", "input")]).codec
    fresh = reload(Request({"a": ["Y", "n", "T", "0", "true"]}), codec)
    assert fresh.exam.rows.values["x"][:, 1].tolist() == [1, 0, 1, 0, 1] and not fresh.notes


def test_minus_one_is_a_class_where_the_spec_counts_it():
    slots = [Slot("x", "input"), Slot("y", "label", Type("class", (3,)))]
    data = load(Request({"a": np.linspace(0, 1, 30), "y": [-1, 0, 1] * 10}), slots)
    assert data.codec.classes("y") == (-1, 0, 1)


def test_a_masked_table_from_numpy_is_read_by_its_names(save):
    path = save("a,b\n1.5,4\n,6\n2.5,9\n")
    table = np.genfromtxt(path, delimiter=",", names=True, usemask=True)
    data, plain = (load(as_request(one), [Slot("x", "input")]) for one in (table, path))
    assert np.array_equal(data.train.values["x"], plain.train.values["x"])
    row = reload(Request({"a": np.ma.masked, "b": 6}), data.codec).exam.rows
    assert row.values["x"][0, :2].tolist() == [0, 1]
