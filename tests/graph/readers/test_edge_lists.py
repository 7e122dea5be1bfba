import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from phasefit import graph
from phasefit.datasets.delimited import text
from phasefit.errors import InputError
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
        "id,node1,node2,km\n7,1,2,0.5\n8,2,30,4\n",
        '"from" "to" "weight"\n"1" 1 2 0.5\n"2" 2 30 4\n',
        "V1 V2 V3\n1 1 2 0.5\n2 2 30 4\n",
        '"1" 1 2 0.5\n"2" 2 30 4\n',
        "Roads,,\n1,2,0.5\n2,30,4\n",
        "Survey, spring, 2024\nsource,target,weight\n1,2,0.5\n2,30,4\n",
        "source,target,weight,note\n1,2,0.5\n2,30,4,late\n",
        "1 2 {'kind': \"'weight': 9\", 'weight': np.float64(0.5)}\n2 30 {'weight': 4}\n",
        "1,2,{'at': {'weight': 9}, 'weight': 0.5}\n2,30,{'weight': 4, 'lanes': 2}\n",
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
        "id,parent_id,child_id\n1,1,2\n2,2,30\n",
        "id,node1,node2\n1,1,2\n2,2,30\n",
        '"","row","col"\n"1",1,2\n"2",2,30\n',
        ",0,1\n0,1,2\n1,2,30\n",
        "% asym unweighted\n1 2 1 99\n2 30 1 99\n",
        "The network of our town\n\n1 2\n2 30\n",
    ],
)
def test_an_unweighted_list_as_people_save_it(read_text, contents):
    assert edges_of(read_text(contents)) == PLAIN


@pytest.mark.parametrize(
    "contents",
    [
        "ann bob\nbob 7\n7 ann\nann bob\n",
        "Source,Target\nann,bob\nbob,7\n7,ann\n",
        "gene1\tgene2\nann\tbob\nbob\t7\n7\tann\n",
        '# friends\n"ann" "bob"\n\n"bob" "7"\n"7" "ann"\n"ann" bob',
        "Friends\n\nto;from\n bob ; ann\n;\n7;bob\nann;7",
    ],
)
def test_vertices_may_have_names(read_text, contents):
    assert set(edges_of(read_text(contents))) == {("ann", "bob"), ("bob", "7"), ("7", "ann")}


@pytest.mark.parametrize(
    ("contents", "ids"),
    [
        ("Room 1,Room 22\nRoom 22,Room 3\n", ["Room 1", "Room 22", "Room 3"]),
        ("Room 1\tRoom 22\nRoom 22\tRoom 3\n", ["Room 1", "Room 22", "Room 3"]),
        ("# tags\n#ai,#ml\n#ml,#zoé\n", ["#ai", "#ml", "#zoé"]),
        ("node1,node2\nnode2,node3\n", ["node1", "node2", "node3"]),
        ("192.168.100.101 192.168.100.102\n", ["192.168.100.101", "192.168.100.102"]),
        ("zoe\u0301,bob\nbob,zo\u00e9\n", ["bob", "zo\u00e9"]),
        ("0x1f 0x2e\n0x2e 0x3d\n", ["0x1f", "0x2e", "0x3d"]),
    ],
)
def test_names_are_kept_whole(read_text, contents, ids):
    assert read_text(contents).ids.tolist() == ids


@pytest.mark.parametrize(
    ("contents", "options", "edges"),
    [
        ("0,1\n11,12\n", {"header": True}, {(11, 12): None}),
        ("0,1\n11,12\n", {"header": False}, {(0, 1): None, (11, 12): None}),
        ("a,b\nc,d\n", {"header": False}, {("a", "b"): None, ("c", "d"): None}),
        ("007 x\n7 8\n", {"named": True, "header": False}, {("007", "x"): None, ("7", "8"): None}),
        ("3 1\n1 2 7\n", {"skip_lines": 1}, {(1, 2): 7}),
        ("1:2:1.250\n", {"separator": ":", "decimal": ","}, {(1, 2): 1250}),
        ("user,item\n1,1\n2,1\n", {"bipartite": True}, {(1, 3): None, (2, 3): None}),
        ("user,item\n1,1\n", {"bipartite": False}, {(1, 1): None}),
        ("0,1,0\n1,0,1\n0,1,0\n", {"format": "edgelist"}, {(0, 1): 0, (1, 0): 1}),
        ("1;2;3\n3;1\n", {"format": "adjlist"}, dict.fromkeys([(1, 2), (1, 3), (3, 1)])),
        ("1 2 {'km': 3, 'weight': 1}\n", {"columns": [0, 1, "km"]}, {(1, 2): 3}),
        ("1 2 3\n1 2 4\n", {"parallel": "sum"}, {(1, 2): 7}),
        ("a b\na b\nb a\n", {"parallel": "count"}, {("a", "b"): 2, ("b", "a"): 1}),
    ],
)
def test_an_option_settles_each_doubt(read_text, contents, options, edges):
    assert edges_of(read_text(contents, **options)) == edges


@pytest.mark.parametrize(
    ("contents", "directed", "ids", "pairs"),
    [
        ("# Undirected graph: a.txt\n# Nodes: 2 Edges: 1\n1\t2\n", False, [1, 2], {(1, 2)}),
        ("# Directed graph (each pair once): a\n# undirected edges\n1 2\n", True, [1, 2], {(1, 2)}),
        ("% sym unweighted\n% 1 3 3\n1 2\n", False, [1, 2, 3], {(1, 2)}),
        ("% bip unweighted\n% 2 3 2\n1 1\n2 1\n", False, [1, 2, 3, 4, 5], {(1, 4), (2, 4)}),
        ("%bip unweighted\n1,1\n2,1\n", False, [1, 2, 3], {(1, 3), (2, 3)}),
        ("Source,Target,Type\n1,2,Undirected\n", False, [1, 2], {(1, 2)}),
        (
            "Source,Target,Type\na,b,Undirected\nb,c,Directed\n",
            *(True, ["a", "b", "c"], {("a", "b"), ("b", "a"), ("b", "c")}),
        ),
    ],
)
def test_what_a_publisher_declares_is_believed(read_text, contents, directed, ids, pairs):
    found = read_text(contents)
    assert (found.directed, found.ids.tolist()) == (directed, ids)
    assert set(edges_of(found)) == (pairs if directed else pairs | {(b, a) for a, b in pairs})


def test_whatever_is_left_out_is_mentioned(load_text, tmp_path):
    _, told = load_text("Our roads\nfrom;to;km;kind\n1;2;0,5;lane\n# shut\n2;3;1;lane\n")
    for words in "semicolons", "header on line 2", "weight 'km'", "decimal commas":
        assert words in told
    assert told.endswith("left out: the title on line 1 ('Our roads'), 'kind', 1 comment line")
    with pytest.warns(UserWarning, match="Our roads.*'kind'"):
        graph.read(tmp_path / "graph.txt")


CLUB = pd.DataFrame(nx.karate_club_graph().edges) + 1


def test_a_header_one_name_short_stands_above_row_names(read_text):
    text = CLUB.set_axis(["giver", "taker"], axis=1).to_csv(sep="\t", index_label=False)
    assert set(edges_of(read_text(text))) == set(map(tuple, CLUB.to_numpy().tolist()))


def test_pandas_header_above_ids_from_one_is_refused(read_text):
    with pytest.raises(InputError, match=r"no other line has the vertex 0.*--header"):
        read_text(CLUB.to_csv(index=False))
    assert read_text(CLUB.to_csv(index=False), header=True).num_edges == 78


@pytest.mark.parametrize("first_id", [0, 1])
@pytest.mark.parametrize("sizes", ["34 78", "34 34 78"])
def test_a_first_line_of_counts_is_no_edge(read_text, sizes, first_id):
    edges = CLUB + first_id - 1 if sizes == "34 78" else (CLUB + first_id - 1).assign(weight=5)
    text = f"{sizes}\n" + edges.to_csv(sep=" ", header=False, index=False)
    with pytest.raises(InputError, match=r"numbers of vertices and edges.*--header"):
        read_text(text)
    assert read_text(text, skip_lines=1).num_edges == 78


def test_the_row_labels_of_a_filtered_or_resaved_frame_are_no_vertices(read_text):
    expected = set(map(tuple, CLUB.to_numpy().tolist()))
    by_r = "".join(f'"{3 * row}" {u} {v}\n' for row, u, v in CLUB.itertuples())
    resaved = CLUB.set_axis(["giver", "taker"], axis=1)
    for _ in range(2):
        resaved = pd.read_csv(io.StringIO(resaved.to_csv()))
    assert set(edges_of(read_text(by_r))) == set(edges_of(read_text(resaved.to_csv()))) == expected


CONTACTS = CLUB.set_axis(28820 + CLUB.index // 3 * 20)
COLUMNS = {"columns": [0, 1, 2]}


@pytest.mark.parametrize(
    ("contents", "doubt", "option"),
    [
        ("0,1\n1,2\n2,3\n", "may be the header that pandas writes", {"header": False}),
        (CLUB[[1, 0]].to_csv(header=False), "may be row numbers", COLUMNS),
        (CLUB.sample(frac=1, random_state=0).to_csv(header=False), "may be row numbers", COLUMNS),
        (CONTACTS.to_csv(header=False), "may be row numbers or times", COLUMNS),
        (CLUB.to_csv(sep=" ", index=False), "may be the header that pandas", {"header": False}),
    ],
    ids=["header", "index", "shuffled index", "times", "header between blanks"],
)
def test_a_less_likely_reading_gets_a_warning_until_it_is_ruled_out(
    tmp_path, recwarn, contents, doubt, option
):
    (tmp_path / "a.csv").write_text(contents)
    settled = graph.read(tmp_path / "a.csv", **option)
    assert not recwarn
    with pytest.warns(UserWarning, match=doubt):
        assert edges_of(graph.read(tmp_path / "a.csv")) == edges_of(settled)


def test_a_format_that_could_pass_for_an_edge_list_is_refused(read_text):
    with pytest.raises(InputError, match="TGF format"):
        read_text("1 ann\n2 bob\n#\n1 2\n", "friends.tgf")


def test_a_title_does_not_choose_the_separator(read_text):
    assert edges_of(read_text("Spring survey, 2024\n\n4|2\n")) == {(4, 2): None}


def test_an_edge_list_is_directed_unless_told_otherwise(read_text):
    assert read_text("1 2\n2 1\n").num_edges == 2
    assert read_text("1 2\n2 1\n", directed=False).num_edges == 1


@pytest.mark.parametrize("columns", [("b", "c", "a"), (1, 2, 0), ("1", "2", "0")])
def test_columns_can_be_chosen(read_text, columns):
    assert edges_of(read_text("a,b,c,d\n0.5,1,2,7\n4,2,30,7\n", columns=columns)) == WEIGHTED


def test_a_long_list_keeps_the_gaps_in_its_ids(read_text):
    ends = np.random.default_rng(0).integers(1, 9000, (2, 140_000)) * 3
    ends[:, 0] = 5, 27_001  # The one is only a source, and the other only a target.
    found = read_text("".join(map("{}, {}\n".format, *ends.tolist())))
    matrix = found.to_scipy().tocoo()
    assert np.array_equal(found.ids, np.unique(ends))
    assert np.array_equal(found.ids[np.stack(matrix.coords)], np.unique(ends, axis=1))


def test_numbers_of_every_length_are_exact_across_blocks(read_text, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 100)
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
        ("1 x\n2 3\n", "line 1 .*whole number.*--named"),
        ("1 2\n2 3.5\n", "line 2 .*whole number"),
        ("1 2\n2 9223372036854775808\n", r"line 2 .*below 2\^63"),
        ("1 2\n3 4\n2 3 7\n", "line 3 .*3 fields.*--format adjlist"),
        ("1 2 7\n3 4 7\n2 3\n", "line 3 .*2 fields"),
        ("3 2\n1 2 7\n2 3 7\n", "line 1 .*--skip-lines 1"),
        ("4 4\n1 2\n2 3\n3 4\n4 1\n", "line 1 .*numbers of vertices and edges"),
        ("1,2,NA\n2,3,4\n", "line 1 .*weight has no value"),
        ("1,2,\n2,3,4\n", "line 1 .*weight has no value"),
        ("1,2\n#N/A,3\n", "line 2 .*#N/A"),
        ("1 2 1,250\n2 3 980\n", "line 1 .*decimals or thousands"),
        ("1;2;1.250\n2;3;980\n", "line 1 .*decimals or thousands"),
        ("1;2\n1.000;3\n", "line 2 .*decimals or thousands"),
        ("1;2;0,5\n3;4;1,5\n2;3;1.25\n", "line 3 .*decimal mark elsewhere is ','"),
        ("source,target,km,minutes\n1,2,3,4\n", "'km' and 'minutes'"),
        ("source,target\n1,2,3\n", "names 2 columns"),
        ("id,giver,taker\n1,2,3\n", "'id' may number edges or vertices"),
        ("0,1\n11,12\n12,13\n", "line 1 .*--header or --no-header"),
        ("0,1,2\n1,2,0.5\n2,3,1.0\n3,1,2.5\n3,4,1.5\n", "line 1 .*pandas names columns so"),
        ("0,1,2\nann,bob,1.5\nbob,eve,2\n", "line 1 .*--header or --no-header"),
        ("0,11,12\n1,12,13\n2,13,11\n", "first column may number the rows"),
        ("giver\ttaker\n4\t11\t12\n9\t12\t13\n", "line 1 .*names 2 columns.*--columns"),
        ("Source,Target,Type\n1,2,Undirected\n2,3,Mutual\n", "line 3 .*neither Directed nor"),
        ("1 -> 2\n2 -> 3\n", "any two of its columns"),
        ("# Bipartite graph\n1 1\n", "--bipartite"),
        ("person,friend\nann,bob\nbob,eve\n", "line 1 .*--header or --no-header"),
        ("from,to\nann,bob\nfrom,to\nbob,eve\n", "header on line 1 could be an edge"),
        ("ann,bob,about 3\nbob,eve,2\n", "header on line 1 could be an edge"),
        ("ann likes bob\nbob likes eve\n", "any two of its columns.*--columns"),
        ("ann bob eve\nbob eve\neve ann\n", "line 1 .*--format adjlist"),
        ("from,to\nann,bob\n,eve\n", "line 3 .*has no name"),
        ("from,to\nzoé,bob\n".encode("cp1252"), "line 2 .*not UTF-8"),
        ("userId,movieId,rating\n1,1,4\n1,2,5\n", "--bipartite"),
        ("% sym dynamic\n1 2 +1 5\n1 2 -1 6\n", "added or removed"),
        ("% sym unweighted\n% 2 3 3\n1 2\n", "declares 2 edges.*cut short"),
        ("0,1,0,0,1\n1,0,1,0,0\n", "5 columns have no header"),
        ("0,1,0\n1,0,1\n0,1,0\n", "adjacency matrix or 3 edges"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "web page"),
        ("digraph g {\n a -> b\n}\n", "DOT"),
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
    [([2, None], "row 2 has no value"), ([2, 2.5], "whole numbers")],
)
def test_parquet_refuses_what_is_no_id(tmp_path, targets, message):
    pd.DataFrame({"source": [1, 2], "target": targets}).to_parquet(tmp_path / "edges.parquet")
    with pytest.raises(InputError, match=message):
        graph.read(tmp_path / "edges.parquet")


def test_parquet_takes_names_and_numbers_written_as_text(tmp_path):
    for ids in ["a", "b"], [9, 10]:
        ends = pd.Categorical(list(map(str, ids)))
        pd.DataFrame({"source": ends, "target": ends[::-1]}).to_parquet(tmp_path / "edges")
        assert graph.read(tmp_path / "edges").ids.tolist() == ids
