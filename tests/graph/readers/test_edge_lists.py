import numpy as np
import pandas as pd
import pytest

from phasefit import graph
from phasefit.errors import InputError
from phasefit.graph.readers import text
from tests.graph.storage.oracle import edges_of, lightest

WEIGHTED = {(1, 2): 0.5, (2, 30): 4.0}
PLAIN = dict.fromkeys(WEIGHTED)


@pytest.mark.parametrize(
    "contents",
    [
        "1 2 0.5\n2 30 4\n",
        "  1 \t 2  .5 # a remark\n\n% another\n2\t30 4",
        "\ufeff1,2,0.5\r\n2,30,4\r\n",
        "1,2,0.5\r2,30,4\r",
        "1;2;0,5\n;;\n2;30;4\n",
        "1|2|5e-1\n2|30|+4\n",
        "1, 2, 0.5, 1289241912\n2, 30, 4, 1289241942\n",
        '"Source","Target","Weight"\n"1","2","0,5"\n"2","30","4"\n',
        "Réseau routier 2024;;\n;;\nDe;À;Coût\n1;2;0,5\n2;30;4\n",
        "sep=;\nsource;target;weight\n1;2;0,5\n2;30;4\n",
        'label,weight,TO,from\n"a, ""b""",0.5,2,1\n,4,30,2\n',
        "Source\tTarget\tType\tId\tWeight\n1\t2\tone way\t0\t0.5\n2\t30\t\t1\t4\n",
        "source,target,timestamp,minutes\n1,2,99,0.5\n2,30,99,4\n",
        ",a,b,c\n0,1,2,0.5\n1,2,30,4\n",
        ",0,1,2\n0,1,2,0.5\n1,2,30,4\n",
        "1.000000e+00 2.000000e+00 5.000000e-01\n2.000000e+00 3.000000e+01 4.000000e+00\n",
        b"# caf\xe9\n1 2 0.5\n2 30 4\n",
    ],
)
def test_a_weighted_list_as_people_save_it(read_text, contents):
    assert edges_of(read_text(contents)) == WEIGHTED


@pytest.mark.parametrize(
    "contents",
    [
        "# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t30\n",
        "1\t2\n2 30\n",
        "1 2 {}\n2 30 {}\n",
        "1,2,friend\n2,30,foe\n",
        "1,2,\n2,30,\n",
        "node_1,node_2\n1,2\n2,30\n",
        "# target source\n2 1\n30 2\n",
        "source,target,timestamp\n1,2,99\n2,30,99\n",
        "The network of our town\n\n1 2\n2 30\n",
    ],
)
def test_an_unweighted_list_as_people_save_it(read_text, contents):
    assert edges_of(read_text(contents)) == PLAIN


def test_an_edge_list_is_directed_unless_told_otherwise(read_text):
    assert read_text("1 2\n2 1\n").num_edges == 2
    assert read_text("1 2\n2 1\n", directed=False).num_edges == 1


@pytest.mark.parametrize("columns", [("b", "c", "a"), (1, 2, 0), ("1", "2", "0")])
def test_columns_can_be_chosen(read_text, columns):
    assert edges_of(read_text("a,b,c,d\n0.5,1,2,7\n4,2,30,7\n", columns=columns)) == WEIGHTED


def test_numbers_of_every_length_are_exact_across_blocks(read_text, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 100)
    random = np.random.default_rng(0)
    ids = [int("9223372036854775807"[:length]) for length in range(1, 20)] + [0, -12345678901]
    triples = [(1, 2, 3.0)] * 300  # Types widen after the first blocks.
    triples += [(*random.choice(ids, 2).tolist(), random.normal()) for _ in range(300)]
    contents = "".join(f"{source} {target} {weight}\n" for source, target, weight in triples)
    assert edges_of(read_text(contents)) == lightest(triples, directed=True)
    with pytest.raises(InputError, match="line 601"):
        read_text(contents + "1 x 2\n")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "no edges"),
        ("# only a comment\n", "no edges"),
        ("ann bob\nbob eve\n", "Number the vertices"),
        ("1 x\n2 3\n", "line 1 .*whole numbers"),
        ("1 2\n2 3.5\n", "line 2 .*whole number"),
        ("1 2\n2 9223372036854775808\n", r"line 2 .*below 2\^63"),
        ("1 2\n2 3 7\n", "line 2 .*expected 2 columns"),
        ("1 2 7\n2 3\n", "line 2 .*expected 3 columns"),
        ("3 2\n1 2 7\n2 3 7\n", "line 2 .*expected 2 columns"),
        ("1,2,NA\n2,3,4\n", "line 1 .*finite number"),
        ("1,2,\n2,3,4\n", "line 1 .*expected 3 columns"),
        ("1,2\n#N/A,3\n", "line 2 .*spreadsheet"),
        ("1 2 1,250\n2 3 980\n", "line 1 .*decimals or thousands"),
        ("1;2;1.250\n2;3;980\n", "line 1 .*decimals or thousands"),
        ("1;2\n1.000;3\n", "line 2 .*decimals or thousands"),
        ("1;2;0,5\n2;3;1.250\n", "line 2 .*one kind of decimal mark"),
        ("source,target,km,minutes\n1,2,3,4\n", "'km' and 'minutes'"),
        ("source,target\n1,2,3\n", "names 2 columns"),
        ("0,1,0,0,1\n1,0,1,0,0\n", "5 columns have no header"),
        ("1 2 {'weight': 3}\n", "write_weighted_edgelist"),
        ("# Nodes: 3 Edges: 2\n1 2\n", "declares 2 edges.*cut short"),
        ("# Nodes: 3 Edges: 99999999999999\n1 2\n", "GiB of memory"),
        ("1 2\n".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_doubtful_list_is_refused_with_its_cause(read_text, contents, message):
    with pytest.raises(InputError, match=f"graph.txt: .*{message}"):
        read_text(contents)


def test_parquet_takes_columns_as_csv_does(tmp_path):
    table = pd.DataFrame({"weight": [0.5, 4], "dst": [2, 30], "src": [1.0, 2.0]}, index=[7, 3])
    table.to_parquet(tmp_path / "edges")
    assert edges_of(graph.read(tmp_path / "edges")) == WEIGHTED
    assert edges_of(graph.read(tmp_path / "edges", columns=["src", "dst"])) == PLAIN


@pytest.mark.parametrize(
    ("targets", "message"),
    [([2, None], "row 2 has no value"), (["a", "b"], "whole numbers"), ([2, 2.5], "whole numbers")],
)
def test_parquet_refuses_what_is_no_id(tmp_path, targets, message):
    pd.DataFrame({"source": [1, 2], "target": targets}).to_parquet(tmp_path / "edges.parquet")
    with pytest.raises(InputError, match=message):
        graph.read(tmp_path / "edges.parquet")
