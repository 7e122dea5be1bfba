import contextlib
import random
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from phasefit.datasets import table
from phasefit.errors import InputError

VALUES = [[1.5, 2000.0], [-3.25, 40.0], [0.125, 1234567.0]]
CLEAN = "size,price\n1.5,2000\n-3.25,40\n0.125,1234567\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *columns, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return table.read(path, columns or None, **options)

    return read


SAVED_AS = {
    "clean": CLEAN,
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "aligned": " size    price\n-----  -------\n  1.5     2000\n-3.25       40\n0.125  1234567\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'size,price\n"1,5",2000\n"-3,25",40\n"0,125",1234567\n',
    "german groups": "size;price\n1,5;2.000\n−3,25;40\n0,125;1.234.567\n",
    "english groups": 'size,price\n1.5,"2,000"\n-3.25,40\n0.125,"1,234,567"\n',
    "french groups": "size;price\n1,5;2\u202f000\n-3,25;40\n0,125;1 234 567\n",
    "title": "Prices in 2024, by size\n\n" + CLEAN,
    "padded title": "Prices,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,\n\n"),
    "comments": "# made today\n" + CLEAN.replace("40\n", "40\n# 3, or so\n"),
    "numpy header": "# size price\n1.5e0 2e3\n-3.25 4e1\n1.25e-01 1234567\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas index": ",size,price\n0,1.5,2000\n1,-3.25,40\n2,0.125,1234567\n",
    "saved twice": ",Unnamed: 0,size,price\n0,0,1.5,2000\n1,1,-3.25,40\n2,2,0.125,1234567\n",
    "R's row names": '"size" "price"\n"a" 1.5 2000\n"b" -3.25 40\n"c" 0.125 1234567\n',
    "named index": ",size,price\nshop,,\na,1.5,2000\nb,-3.25,40\nc,0.125,1234567\n",
    "counted rows": "size price\n1 1.5 2000\n2 -3.25 40\n3 0.125 1234567\n",
    "text column": 'size,note,price\n1.5,"a, b",2000\n-3.25,"two\nlines",40\n0.125,7,1234567\n',
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(read, style):
    found = read(SAVED_AS[style])
    assert found.columns == ("size", "price")
    assert found.values.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("40", ""), "line 3 .*column 'price' has no value"),
        (CLEAN.replace("1.5,2000", "NA,NA"), "line 2 .*column 'size' has no value"),
        (CLEAN.replace("40", "inf"), "line 3 .*column 'price' holds 'inf'"),
        (CLEAN.replace("40", "1e999"), "line 3 .*column 'price' holds 'inf'"),
        (CLEAN.replace("1.5", "about 1.5"), "line 2 .*column 'size' holds 'about 1.5'"),
        ("a,b\n1,$2\n3,$4\n", r"line 2 .*column 'b' holds '\$2'"),
        (CLEAN.replace(",40", ""), "line 3 .*1 fields .*the other rows have 2"),
        (CLEAN.replace(",2000", ""), "line 2 .*1 fields, where the rows below have 2"),
        (CLEAN.replace("40", "40,7"), "line 3 .*3 fields"),
        (CLEAN + CLEAN, "line 5 .*column 'size' holds 'size'"),
        ("a;b\n1.234;2\n5.678;3\n", "line 2 .*'1.234' has either decimals or thousands"),
        ("a;b\n1,5;2,5\n3.5;4,5\n", "line 3 .*.*decimal mark elsewhere is ','"),
        ("height\n1,5\n2,5\n", "line 1 .*1 fields, where the rows below have 2"),
        ("2020,2021,2022\n1.5,2.5,3.5\n", "could be column names or values"),
        (CLEAN.replace("price\n", "price\ncm,EUR\n"), "lines 1 and 2 could both be the header"),
        ("shop,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "line 4 .*sums up other rows"),
        ('a,b,c\n1,2,ok\n3,4,"open\n5,6,ok\n7,8,ok\n', "line 3 .*a quote is opened"),
        ("größe,b\n1,2\n".encode("cp1252"), "not UTF-8"),
        ("shop,a,b\nx,1,2\ny,3,4\n,4,6\n", "line 4 .*--totals"),
        ("a,b\n1,2\n3,4\n5,6\n9,12\n", "line 5 .*--totals"),
        ("shop,a,All\nx,1,2\ny,3,4\nAll,2.5,3.5\n", "line 4 .*--totals"),
        ("region,2019,2020\nNorth,15,25\nSouth,22,31\n", "could be column names or values"),
        ("0,1,2\n15,25,31\n22,31,47\n", "could be column names or values"),
        ("shop,a\nTotal,4\nx,1\ny,3\n", "line 2 .*--no-totals"),
        ("shop,a,b,rate\nx,1,2,.5\ny,3,4,.7\n,4,6,.6\n", "line 4 .*--totals"),
        ("land,code,2019\nNorth,N,1.5\nSouth,S,2.5\n", "could be column names or values"),
        ("Run 7\n1.5 2.5\n2.5 3.5\n", "line 1 .*--skip-lines 1 if it is a title"),
        ("Soil readings\n1.5 2.5 3.1\n2.2 3.1 4.7\n", "line 1 .*if it is a title"),
        ("3 2\nthe 0.1 0.2\nof 0.3 0.4\n", "declares 3 words"),
        ("12 2\n" + "0.5 1.5\n" * 12, "line 1 .*size of the table"),
        ("12\n" + "0.5\n" * 12, "line 1 .*size of the table"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 0.5\n", "Matrix Market"),
        ("a,b\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
)
def test_doubtful_text_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert read("a;b\n1.234;2\n", decimal=",").values.tolist() == [[1234, 2]]
    assert read("a;b\n1.234;2\n", decimal=".").values.tolist() == [[1.234, 2]]
    assert read("height\n1,5\n2,5\n", separator=";").values.tolist() == [[1.5], [2.5]]
    assert read("2020,2021\n1.5,2.5\n", header=True).columns == ("2020", "2021")
    assert read("2020,2021\n1.5,2.5\n", header=False).values.shape == (2, 2)
    assert read("1,2\n3,4\n4,6\n", totals=True).values.tolist() == [[1, 2], [3, 4]]
    assert len(read("x,1\ny,3\nTotal,4\n", totals=False).values) == 3
    assert read("Year,2024\n" + CLEAN, skip_lines=1).values.tolist() == VALUES


def test_a_table_without_names_keeps_its_first_row(read):
    assert read("1,2\n3,4\n").values.tolist() == [[1, 2], [3, 4]]
    assert read("1,5;2,5\n3,5;4,5\n").values.tolist() == [[1.5, 2.5], [3.5, 4.5]]
    assert read("1.5,cat\n2.5,dog\n").values.tolist() == [[1.5], [2.5]]
    assert read("0.5\n1.5\n").columns == ("x0",)


@pytest.mark.parametrize("index", [True, False])
def test_the_numbers_that_pandas_gives_columns_are_not_values(read, index):
    values = np.random.default_rng(0).normal(size=(5, 3))
    assert read(pd.DataFrame(values).to_csv(index=index)).values.tolist() == values.tolist()


@pytest.mark.parametrize("labels", [range(3), list("abc")])
def test_numbers_beside_an_empty_corner_name_columns(read, labels):
    found = read(pd.DataFrame(VALUES, labels, [400.5, 2020]).to_csv())
    assert (found.columns, found.values.tolist()) == (("400.5", "2020.0"), VALUES)


def test_the_row_numbers_that_r_quotes_are_no_values(read):
    assert read('"1" 5 7\n"2" 6 3\n').values.tolist() == [[5, 7], [6, 3]]


def test_an_old_index_is_left_out_and_any_other_row_numbers_are_mentioned(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])
    resaved = frame.reset_index(names="Unnamed: 0").reset_index(names="Unnamed: 0.1")
    assert read(resaved.to_csv()).columns == ("a", "b")
    for text in frame.to_csv(header=False), frame.to_csv(index_label="id"):
        assert "may be row numbers" in read(text).reading.warning
    assert not read(text, "id", "a").reading.warning


def test_a_first_row_in_equal_steps_is_mentioned(read):
    text = "day,400.5,402.5,404.5\nMon,0.3,0.1,0.7\nTue,0.2,0.9,0.4\n"
    assert "line 1 is read as values, but may be a --header" in str(read(text).reading)
    assert "may be" not in str(read(text, header=False).reading)


def test_what_lies_past_the_first_rows_is_read_as_strictly(read):
    whole = "a;b\n" + "1;2\n" * 1500
    assert read(whole + "1,5;2\n").values[-1].tolist() == [1.5, 2]
    with pytest.raises(InputError, match=r"line 1502 .*column 'b' holds 'x'"):
        read(whole + "1;x\n")


def test_columns_are_chosen_by_name_in_any_case(read):
    text = "Größe,kind,Unit Price\n1,a,2\n3,b,4\n"
    assert read(text).skipped == ("kind",)
    assert read(text, "unit price", "größe").values.tolist() == [[2, 1], [4, 3]]
    with pytest.raises(InputError, match=r"no column 'cost'\. It has 'Größe'"):
        read(text, "cost")
    with pytest.raises(InputError, match=r"line 2 .*column 'kind' holds 'a'"):
        read(text, "kind")


def test_a_separator_line_is_no_header(read):
    assert read("sep=;\n1.5;2.5;3\n2.5;3;4.5\n").values.tolist() == [[1.5, 2.5, 3], [2.5, 3, 4.5]]


@pytest.mark.parametrize(("sizes", "end"), [("", ""), ("5 2\n", " ")])
def test_any_word_may_have_a_vector(read, sizes, end):
    words = ["the", '"', "#", "1990", ","]
    found = read(sizes + "".join(f"{word} {at}.5 -1e-03{end}\n" for at, word in enumerate(words)))
    assert found.values.tolist() == [[at + 0.5, -0.001] for at in range(5)]


def test_blocks_end_between_rows(read, monkeypatch):
    monkeypatch.setattr("phasefit.datasets.delimited.text._BLOCK_BYTES", 50)
    frame = pd.DataFrame({"a": np.arange(60) / 4, "note": ['two\n"lines"', "one", "x"] * 20})
    text = frame.to_csv(index=False, lineterminator="\r\n")
    assert read(text).values.ravel().tolist() == frame.a.tolist()
    with pytest.raises(InputError, match=r"line 82 .*holds 'y'"):
        read(text + "y,z\r\n")


def test_npz_holds_a_dense_or_a_sparse_table(tmp_path):
    np.savez_compressed(tmp_path / "dense.npz", VALUES)
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_array(VALUES))
    for name in "dense.npz", "sparse.npz":
        assert table.read(tmp_path / name).values.tolist() == VALUES


def test_a_workbook_is_named_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "")
    with pytest.raises(InputError, match=r"workbook. Save the sheet as CSV"):
        table.read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "tar.gz"])
def test_a_compressed_table_is_read_and_a_cut_one_refused(tmp_path, suffix):
    path = tmp_path / f"table.csv.{suffix}"
    pd.DataFrame(VALUES, columns=["a", "b"]).to_csv(path, index=False)
    assert table.read(path).values.tolist() == VALUES
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="cannot be read"):
        table.read(path)


def test_npy_is_mapped_and_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VALUES, np.float32))
    found = table.read(tmp_path / "a.npy")
    assert isinstance(found.values, np.memmap)
    assert found.values.tolist() == VALUES
    assert table.read(tmp_path / "a.npy", ["x1"]).values.tolist() == [[2000], [40], [1234567]]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 2, 2)), "has shape"),
        (np.array([["a"]]), "no column of numbers"),
        (np.array([{}]), "not a whole .npy"),
        (np.zeros((0, 2)), "no rows"),
    ],
)
def test_an_npy_that_is_no_table_is_refused(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        table.read(tmp_path / "a.npy")


def test_parquet_gives_numbers_and_vectors_without_the_index(tmp_path):
    frame = pd.DataFrame({"n": [1, 2], "name": ["a", "b"], "v": [[0.5, 1], [2, 3]]}, index=[7, 3])
    frame.rename_axis("id").to_parquet(tmp_path / "a.parquet")
    found = table.read(tmp_path / "a.parquet")
    assert found.columns == ("n", "v[0]", "v[1]")
    assert found.values.tolist() == [[1, 0.5, 1], [2, 2, 3]]


def test_parquet_keeps_float32_and_names_a_gap(tmp_path):
    pq.write_table(pa.table({"a": pa.array([1, 2], pa.float32())}), tmp_path / "a.parquet")
    assert table.read(tmp_path / "a.parquet").values.dtype == np.float32
    pq.write_table(pa.table({"a": [1, None]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 2: column 'a' has a missing"):
        table.read(tmp_path / "a.parquet")


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("suffix", [".csv", ".npy", ".parquet"])
def test_damaged_files_give_a_table_or_a_message(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    np.save(tmp_path / "a.npy", VALUES)
    pd.DataFrame(VALUES, columns=["a", "b"]).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text(SAVED_AS["text column"])
    whole, chance, refused = path.read_bytes(), random.Random(0), 150
    for _ in range(150):
        damaged = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(damaged))
            damaged[at : at + chance.randint(0, 2)] = [chance.choice(b'\n\r,;." #-e09\0\xff')]
        path.write_bytes(damaged)
        with contextlib.suppress(InputError):
            found = table.read(path)
            assert found.values.shape[1] == len(found.columns)
            refused -= 1
    assert 0 < refused < 150


def test_real_tables_match_pandas(reference_data):
    path = reference_data / "tables" / "diamonds.csv"
    expected = pd.read_csv(path).select_dtypes("number")
    found = table.read(path)
    assert found.columns == tuple(expected.columns)
    np.testing.assert_array_equal(found.values, expected)
    for name, rows in {"Longley": 16, "Michelso": 100, "NumAcc1": 3, "NumAcc4": 1001}.items():
        path = reference_data / "tables" / f"{name}.dat"
        expected = np.loadtxt(path.read_text().strip().splitlines()[-rows:], ndmin=2)
        np.testing.assert_array_equal(table.read(path).values, expected)
