"""networkx, SciPy, and graph files."""

import contextlib
import gzip

import networkx
import numpy as np
import pytest
import real_graphs
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import rcf_torch as rcf
from rcf_torch._runtime.errors import Notice, UserError

pytestmark = pytest.mark.filterwarnings("ignore::rcf_torch._runtime.errors.Notice")


def test_networkx_keeps_its_labels_and_attributes():
    graph = networkx.les_miserables_graph()
    graph.add_edge((0, 1), "Valjean", weight=2, colour="red")
    expected = networkx.resistance_distance(graph, "Valjean", weight="weight", invert_weight=False)
    graph.add_node(3.5, alone=True)
    result = rcf.from_networkx(graph, weight="weight").with_resistance_curvature().to_networkx()
    for other, data in result["Valjean"].items():
        assert data["resistance"] == pytest.approx(expected[other])
    assert result.nodes[3.5] == {"alone": True, "resistance_curvature": 1}
    assert result["Valjean"][0, 1]["colour"] == "red"
    assert "resistance" not in graph["Valjean"][0, 1]


def test_a_number_is_what_it_is_said_to_be():
    graph = networkx.Graph([(0, 1, {"weight": 4})])
    readings = {}, {"weight": "weight"}, {"length": "weight"}
    networks = [rcf.from_networkx(graph, **reading) for reading in readings]
    matrix = networkx.to_scipy_sparse_array(graph)
    networks += [rcf.from_scipy(matrix, values=values) for values in (None, "weight", "length")]
    found = [n.with_resistance_curvature().to_scipy("resistance")[1, 0] for n in networks]
    assert found == [1, 0.25, 4] * 2


def test_flows_and_communities():
    network = rcf.from_networkx(networkx.barbell_graph(5, 0))
    for flowed in network.with_ricci_flow(), network.with_resistance_flow(n_iter=5):
        assert flowed.with_communities().node_values["community"].tolist() == [0] * 5 + [1] * 5
    lly, ollivier = (
        network.with_ricci_curvature(a).to_scipy("ricci_curvature") for a in (None, 0.5)
    )
    assert abs(lly - 2 * ollivier).max() == 0


def test_directed_graphs_follow_the_stated_rule():
    arcs = [("a", "b", 1), ("a", "b", 2), ("b", "a", 5), ("c", "b", 7), ("c", "c", 1)]
    graph = networkx.MultiDiGraph((a, b, {"w": w, "d": w}) for a, b, w in arcs)
    with pytest.warns(Notice) as notices:
        network = rcf.from_networkx(graph, weight="w", length="d")
    assert (network.weight.tolist(), network.length.tolist()) == ([4, 7], [1, 7])
    assert [str(n.message)[:10] for n in notices] == ["self-loops", "the graph ", "repeated e"]


def test_faulty_numbers_are_named():
    with pytest.raises(ValueError, match=r"edge \('a', 'b'\): the length is missing"):
        rcf.from_networkx(networkx.Graph(["ab"]), length="km")
    with pytest.raises(ValueError, match=r"edge \(0, 1\): the weight is -1"):
        rcf.from_scipy(scipy.sparse.csr_array([[0, -1], [-1, 0]]), values="weight")


def read(folder, content, name="graph.txt", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    network = rcf.read_graph(folder / name, **options)
    columns = [values.tolist() for values in network.edge_columns().values()]
    ends = ([network.nodes[end] for end in side] for side in network.edge_index.tolist())
    return list(zip(*ends, *columns, strict=True))


ROWS = "007 NA 1.5\nNA =x 2\n=x 7 0.25\n"
CSV = "source,target,weight\n" + ROWS.replace(" ", ",")
SAVED = {
    "spaces": ROWS.replace(" ", "  "),
    "SNAP": "# Nodes: 4\n# FromNodeId\tToNodeId\n" + ROWS.replace(" ", "\t"),
    "KONECT": "% sym posweighted\n% 3 4 4\n" + ROWS,
    "spaces and decimal commas": ROWS.replace(".", ","),
    "no header": ROWS.replace(" ", ","),
    "header": CSV,
    "commented header": "#" + CSV,
    "capitals": CSV.replace("source,target,weight", "From Node,To Node,WEIGHT"),
    "other names": CSV.replace("source,target", "person,friend"),
    "index column": ",source,target,weight\n" + "".join(f"1,{r}\n" for r in CSV.split()[1:]),
    "semicolons": "\ufeff" + CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "Unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "title": "Roads of the north,,\n,,\n" + CSV + ",,\n",
    "title above spaces": "Roads of the far north\n\n" + ROWS,
    "quotes": CSV.replace("NA", '"NA"'),
    "our own output": CSV.replace("=", "'="),
}


@pytest.mark.parametrize("form", SAVED)
def test_edge_lists_as_they_are_saved(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == [("007", "NA", 1.5), ("NA", "=x", 2), ("=x", "7", 0.25)]


def test_what_only_looks_like_a_header_or_a_comment_is_an_edge(tmp_path):
    assert read(tmp_path, "u v\nv w\n") == [("u", "v"), ("v", "w")]
    assert read(tmp_path, "#art,#design\n#art,#ink\n") == [("#art", "#design"), ("#art", "#ink")]
    assert len(read(tmp_path, "n1 n2\nn3 n4\nn4 n5\n", header=False)) == 3
    assert read(tmp_path, "person,friend\nann,bo\n", header=True) == [("ann", "bo")]
    assert len(read(tmp_path, "from,to\nann,bo\n", header=False)) == 2


def test_ids_that_differ_only_in_case_get_a_notice(tmp_path):
    with pytest.warns(Notice, match="'Bern' and 'BERN' are two nodes"):
        assert len(read(tmp_path, "Bern,Sion\nBERN,Sion\n")) == 2


def test_columns_are_chosen_by_name_or_number(tmp_path):
    text = "from,to,km,lanes\na,b,3,2\n"
    assert read(tmp_path, text, weight="Lanes", length="3") == [("a", "b", 2, 3)]
    with pytest.warns(Notice, match="not used: km, lanes"):
        assert read(tmp_path, text) == [("a", "b")]
    assert read(tmp_path, "1 2 {}\n", unweighted=True) == [("1", "2")]


GML = (
    'graph [ node [ id 0 label "007" ] node [ id 1 label "b" ] edge [ source 0 target 1 value 2 ] ]'
)
MTX = "%%MatrixMarket matrix coordinate real symmetric\n3 3 1\n2 1 2\n"
GRAPHML = "".join(networkx.generate_graphml(networkx.Graph([("007", "b", {"weight": 2})])))


def test_other_formats(tmp_path):
    assert read(tmp_path, gzip.compress(GML.encode()), "a.GML.gz") == [("007", "b", 2)]
    assert read(tmp_path, GRAPHML, "a.graphml") == [("007", "b", 2)]
    assert read(tmp_path, "\ufeff" + MTX.replace("\n", "\r\n"), "a.mtx") == [("2", "1", 2)]
    assert rcf.read_graph(tmp_path / "a.mtx", length="value").length.tolist() == [2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "# c\n1 2\n\n3\n4 5\n", "line 4: an edge needs two nodes"),
        ("a.txt", "3\n1 2\n4 5\n", "line 1: an edge needs two nodes"),
        ("a.txt", "1 2\n2 3 4\n4 5\n", "line 2: it has more cells"),
        ("a.txt", "1 2\n" * 300 + "1 2 3 4 5 6\n" + "1 2\n" * 300, "line 301: it has more cells"),
        ("a.csv", CSV.replace("0.25", "x"), "line 4: the weight is 'x'"),
        ("a.csv", CSV.replace("0.25", ""), "line 4: the weight is missing"),
        ("a.csv", CSV.replace("0.25", "-1"), "line 4: the weight is -1"),
        ("a.csv", "source,target\n", "has no edges"),
        ("a.csv.gz", CSV, "Not a gzipped file"),
        ("a.mtx", MTX.replace("2 1 2", "9 1 2"), "Line 3"),
        ("a.mtx", MTX.replace("3 3 1", "3 3 99999999999"), "too short"),
        ("a.mtx", MTX.replace("3 3 1", "999999999 999999999 1"), "too many"),
        ("a.gml", GML.replace("] edge", "]\n? edge"), "in line 2"),
        ("a.graphml", GRAPHML[:-3], "line 1"),
    ],
)
def test_faults_are_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content, name)


@settings(max_examples=300)
@given(
    st.sampled_from(
        [("a.txt", ROWS), ("a.csv", CSV), ("a.gml", GML), ("a.mtx", MTX), ("a.xml", GRAPHML)]
    ),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 9), st.text('\n\t ,;"#[]<>1-.ae')), max_size=3
    ),
)
def test_damaged_files_give_a_graph_or_a_message(tmp_path_factory, file, edits):
    name, text = file
    for where, removed, added in edits:
        at = int(where * len(text))
        text = text[:at] + added + text[at + removed :]
    with contextlib.suppress(UserError):
        edges = read(tmp_path_factory.getbasetemp(), text, name)
        assert all(a != b and np.isfinite(numbers).all() for a, b, *numbers in edges)


@pytest.mark.parametrize("name", real_graphs.SIZES)
def test_real_files_as_windows_saves_them(data, tmp_path, name):
    content = (data / "graphs" / name).read_bytes()
    text = (gzip.decompress(content) if name.endswith(".gz") else content).decode()
    saved = tmp_path / name.removesuffix(".gz")
    saved.write_bytes(text.replace("\r", "").replace("\n", "\r\n").encode("utf-8-sig"))
    network = rcf.read_graph(saved)
    assert (len(network.nodes), network.edge_count) == real_graphs.SIZES[name]
