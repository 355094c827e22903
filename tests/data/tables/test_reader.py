"""A table as people save it gives the clean file's samples, or a message that names the cause."""

import csv
import gzip
import re
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

from quickstudy.data.errors import DataError
from quickstudy.data.limits import LIMITS
from quickstudy.data.tables.reader import read_table


def to_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def to_csv_with_mass(frame, format_mass):
    return to_csv(frame.assign(mass=frame["mass"].map(format_mass)))


CSV_VARIANTS = {
    "byte-order mark and CRLF": lambda frame: "\ufeff" + to_csv(frame, lineterminator="\r\n"),
    "tabs": lambda frame: to_csv(frame, sep="\t"),
    "semicolons and decimal commas": lambda frame: to_csv(frame, sep=";", decimal=","),
    "spaces after commas": lambda frame: to_csv(frame).replace(",", ", "),
    "all quoted": lambda frame: to_csv(frame, quoting=csv.QUOTE_ALL),
    "title": lambda frame: "Birds of 2024\n\n" + to_csv(frame),
    "padded title": lambda frame: "Birds of 2024,,,,\n,,,,\n" + to_csv(frame),
    "empty rows": lambda frame: to_csv(frame).replace("robin\n", "robin\n\n  \n,,,,\n"),
    "trailing separators": lambda frame: to_csv(frame).replace("\n", ",\n"),
    "no header": lambda frame: to_csv(frame, header=False),
    "repeated header": lambda frame: to_csv(frame[:20]) + to_csv(frame[20:]),
    "row numbers": lambda frame: frame.to_csv(),
    "R row names": lambda frame: frame.rename(index="s{}".format).to_csv(index_label=False),
    "R's write.table": lambda frame: frame.to_csv(sep=" ", index_label=False),
    "aligned tabs": lambda frame: to_csv(frame, sep="\t").replace("\trobin", "\t\trobin", 5),
    "codes above the header": lambda frame: "X1,X2,X3,X4,Y\n" + to_csv(frame),
    "units below the header": lambda frame: to_csv(frame).replace("\n", "\ncm,g,,,\n", 1),
    "totals": lambda frame: (
        to_csv(frame.set_index("species").reset_index()) + "Total,700.5,9000,,\n"
    ),
    "thousands": lambda frame: to_csv_with_mass(frame, "{:,}".format),
    "losses in brackets": lambda frame: to_csv_with_mass(
        frame, lambda n: f"({-n})" if n < 0 else n
    ),
    "trailing minus": lambda frame: to_csv_with_mass(frame, lambda n: f"{-n}-" if n < 0 else n),
    "day first": lambda frame: to_csv(frame, date_format="%d/%m/%Y"),
    "month first": lambda frame: to_csv(frame, date_format="%m/%d/%Y"),
    "month names": lambda frame: to_csv(frame, date_format="%d %b %Y"),
    "stray spellings": lambda frame: (
        to_csv(frame).replace("robin", "Robin ", 1).replace("finch", "finch.", 1)
    ),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_the_same_dataset(load_dataset, write_table, birds, variant):
    label = "5" if variant == "no header" else None
    assert (
        load_dataset(write_table(CSV_VARIANTS[variant](birds)), label=label).fingerprint
        == load_dataset(birds).fingerprint
    )


def test_every_format_gives_the_same_data(load_dataset, birds, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(to_csv(birds).encode()))
    birds.to_parquet(tmp_path / "a.parquet")
    birds.to_excel(tmp_path / "a.xlsx", index=False)
    (tmp_path / "a.xlsx").rename(tmp_path / "A.XLSX")
    assert {load_dataset(path).fingerprint for path in tmp_path.iterdir()} == {
        load_dataset(birds).fingerprint
    }


@pytest.mark.filterwarnings("error")
def test_a_workbook_with_a_cover_sheet_and_a_title(load_dataset, birds, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these birds"])
    sheet = book.create_sheet("Counts")
    for row in [["Birds of 2024"], [], list(birds), *birds.to_numpy().tolist()]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    dataset = load_dataset(tmp_path / "a.xlsx")
    assert dataset.fingerprint == load_dataset(birds).fingerprint
    assert "'Counts'" in dataset.notes[0]


def test_merged_cells_and_hidden_sheets(load_dataset, birds, tmp_path):
    birds = birds.sort_values("site", ignore_index=True)
    book = openpyxl.Workbook()
    book.active.sheet_state = "hidden"
    for row in range(100):
        book.active.append([row, 1, 2, "decoy"])
    sheet = book.create_sheet("Counts")
    for row in [["Birds"], ["Size", None, "Record"], list(birds), *birds.to_numpy().tolist()]:
        sheet.append(row)
    sheet.append(["Total", "=SUM(B4:B43)"])
    ranges = [f"C{rows[0] + 4}:C{rows[-1] + 4}" for rows in birds.groupby("site").groups.values()]
    for reference in ["A1:E1", "A2:B2", "C2:E2", *ranges]:
        sheet.merge_cells(reference)
    book.active = sheet
    book.save(tmp_path / "a.xlsx")
    assert load_dataset(tmp_path / "a.xlsx").fingerprint == load_dataset(birds).fingerprint


def test_workbook_numbers_are_not_parsed_as_text(load_dataset, tmp_path):
    frame = pd.DataFrame({"ratio": [1.125, 2.375] * 10, "text": [f"{n},5" for n in range(20)]})
    frame.assign(label=[0, 0, 1, 1] * 5).to_excel(tmp_path / "a.xlsx", index=False)
    assert set(load_dataset(tmp_path / "a.xlsx", scaling="none").train.x[:, 0]) == {1.125, 2.375}


def test_formula_without_a_value_is_refused(birds, tmp_path):
    birds.assign(double="=A2*2").to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(DataError, match="cell F2: the formula has no stored value"):
        read_table(tmp_path / "a.xlsx")


def test_arff(load_dataset, write_table, birds):
    birds = birds.drop(columns="seen").assign(zone=pd.Categorical([1, 2, 3, None] * 10))
    header = (
        "% Birds, counted\n@relation birds\n@attribute wing real\n@attribute mass integer\n"
        "@attribute site {Zürich,'New York',Köln}\n@attribute species {finch,robin}\n"
        "@attribute zone {1,2,3}\n@data\n"
    )
    rows = to_csv(birds, header=False, na_rep="?").replace("New York", "'New York'")
    dataset = load_dataset(write_table(header + rows, "a.arff"))
    assert dataset.fingerprint == load_dataset(birds).fingerprint
    assert dataset.preprocessor.columns[2].categories == ("köln", "new york", "zürich")


def test_process_exits_after_refusing_an_oversized_gzip_file(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b'"a",b\n' + b"1,2\n" * 3_000_000, 1))
    script = (
        "import sys, pathlib; from quickstudy.data import limits; limits.LIMITS['rows'] = 10\n"
        "from quickstudy.data.tables.reader import read_table\n"
        "read_table(pathlib.Path(sys.argv[1]))"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.csv.gz"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 1
    assert result.stderr.endswith("more than 10 rows, which is the limit\n")


@pytest.mark.parametrize(("encoding", "name"), [("cp932", "雀"), ("cp1252", "é"), ("utf-16", "雀")])
def test_other_encodings_require_the_flag(load_dataset, write_table, birds, encoding, name):
    path = write_table(birds.drop(columns="site").replace("robin", name), encoding=encoding)
    assert load_dataset(path, encoding=encoding).classes == ("finch", name)
    with pytest.raises(DataError, match="--encoding"):
        load_dataset(path)


def test_late_undecodable_byte_names_the_encoding_flag(write_table):
    with pytest.raises(DataError, match="--encoding"):
        read_table(write_table("a,b\n" + f"1,{'x' * 100}\n" * 11_000 + "2,é\n", encoding="cp1252"))


def test_rows_are_numbered_as_in_a_spreadsheet(write_table):
    frame, _ = read_table(write_table("Title\n\na,b,c\n1,2,x\n\n3,4,y\n"))
    assert frame.to_dict("index") == {
        4: {"a": "1", "b": "2", "c": "x"},
        6: {"a": "3", "b": "4", "c": "y"},
    }


def test_first_row_with_a_rare_class_is_not_a_header(write_table):
    rows = "5.1,3.5,1.4,rare\n" + "4.9,3.0,1.3,a\n6.2,3.9,4.5,b\n" * 10
    assert len(read_table(write_table(rows))[0]) == 21
    assert list(read_table(write_table("2021,2022,2023,kind\n" + rows))[0])[-1] == "kind"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "holds no rows"),
        ("a.csv", "a,b,label\n", "holds no rows"),
        ("a.csv", "a,b\n1,x\n2,y\n3,z,9\n4,x\n", "row 4: 3 cells"),
        ("a.csv", 'a,b\n1,x\n2,"y\n3,z\n4,x\n', "quotation mark"),
        ("a.xlsx", "a,b\n", "a.xlsx cannot be read"),
        ("a.parquet", "a,b\n", "a.parquet cannot be read"),
        ("a.csv.gz", "a,b\n", "a.csv.gz cannot be read"),
        ("a.arff", "@relation a\n@attribute b string\n@data\nx\n", "only dense ARFF"),
        ("a.arff", "a,b\n", "only dense ARFF"),
        ("a.xls", "a,b\n", "save it as CSV"),
    ],
)
def test_unusable_files_are_explained(load_dataset, write_table, name, content, message):
    with pytest.raises(DataError, match=re.escape(message)):
        load_dataset(write_table(content, name))


@pytest.mark.parametrize("limit", ["rows", "columns", "cells", "bytes of text", "prepared values"])
def test_limits(load_dataset, write_table, birds, monkeypatch, limit):
    monkeypatch.setitem(LIMITS, limit, 4)
    with pytest.raises(DataError, match=f"more than 4 {limit}"):
        load_dataset(write_table(birds))


@pytest.mark.parametrize(
    ("name", "label", "rows", "classes", "features"),
    [
        ("iris-uci/iris.data", "5", 150, 3, 4),
        ("penguins/penguins.csv", "species", 344, 3, 10),
        ("wine-quality/winequality-red.csv", "quality", 1599, 6, 11),
    ],
)
def test_public_tables_need_no_flags(
    load_dataset, public, write_table, name, label, rows, classes, features
):
    dataset = load_dataset(public(name))
    assert any(f"Took column {label!r}" in note for note in dataset.notes)
    assert sum(len(split.y) for split in dataset.splits) == rows
    assert (len(dataset.classes), dataset.shape) == (classes, (features,))

    has_header = label != "5"
    frame = pd.read_csv(public(name), sep=None, engine="python", header=0 if has_header else None)
    european = to_csv(frame, sep=";", decimal=",", header=has_header, lineterminator="\r\n")
    assert (
        load_dataset(write_table("\ufeffMy data\r\n\r\n" + european)).fingerprint
        == dataset.fingerprint
    )


@pytest.mark.parametrize("separator_row", ["--,--,--,--,--", "-" * 30, ",".join(["=" * 12] * 5)])
def test_separator_under_the_header_is_skipped(write_table, birds, separator_row):
    header, *rows = birds.to_csv(index=False).splitlines()
    expected = read_table(write_table(birds), "utf-8")[0]
    found = read_table(write_table("\n".join([header, separator_row, *rows])), "utf-8")[0]
    assert found.to_dict("list") == expected.to_dict("list")


def test_quotes_after_a_space_are_removed(write_table):
    path = write_table('"x", "label"\n1, "cat"\n2, "dog"\n3, "cat"\n')
    found = read_table(path, "utf-8")[0].to_dict("list")
    assert found == {"x": ["1", "2", "3"], "label": ["cat", "dog", "cat"]}
