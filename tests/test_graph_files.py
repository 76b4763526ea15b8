"""A file gives the graph that its author meant, or a refusal whose advice gives that graph."""

import io
import re

import networkx
import numpy as np
import pandas
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import rcf_torch as rcf
from rcf_command import main
from rcf_torch._runtime.errors import Notice, UserError

pytestmark = pytest.mark.filterwarnings("ignore::rcf_torch._runtime.errors.Notice")

PAW = [("oak", "elm"), ("elm", "fir"), ("fir", "oak"), ("fir", "yew")]
NUMBERED_PAW = [("5", "6"), ("6", "7"), ("7", "5"), ("7", "8")]
MATRIX_PAW = [("1", "2"), ("2", "3"), ("3", "1"), ("3", "4")]
ADJACENCY = networkx.to_pandas_adjacency(networkx.Graph(PAW), dtype=int)
FRAME = pandas.DataFrame(PAW, columns=["tree", "neighbour"])


def rows(form, edges=PAW):
    return "".join(form.format(a, b, row=row) + "\n" for row, (a, b) in enumerate(edges))


def graphml(body, keys="", direction="undirected"):
    return (
        f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}'
        f'<graph edgedefault="{direction}">{body}</graph></graphml>'
    )


def paw(edges=PAW, scale=1):
    return dict(zip(map(frozenset, edges), scale * np.array([2, 2, 2, 3]) / 3, strict=True))


def resistances(network):
    graph = network.with_resistance_curvature().to_networkx()
    return {frozenset((a, b)): r for a, b, r in graph.edges(data="resistance") if r is not None}


@pytest.fixture
def save(tmp_path):
    def saved(text, name="graph.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return saved


XML_EDGES = rows('<edge source="{}" target="{}"/>')
PAJEK = '*Vertices 4\n1 "oak"\n2 "elm"\n3 "fir"\n4 "yew"\n'
READ = {
    "pandas' index": (FRAME.to_csv(), paw()),
    "frame without names": (pandas.DataFrame(NUMBERED_PAW).to_csv(), paw(NUMBERED_PAW)),
    "an edge like a header": (
        "n0 n3\nn1 n2\nn0 n4\n",
        {frozenset(["n" + a, "n" + b]): 1 for a, b in ("03", "12", "04")},
    ),
    "two indexes": (pandas.read_csv(io.StringIO(FRAME.to_csv())).to_csv(), paw()),
    "index and numbers": (",p,q,seen\n" + rows("{row},{},{},1.5", NUMBERED_PAW), paw(NUMBERED_PAW)),
    "# as the index": ("#,source,target\n" + rows("{row},{},{}"), paw()),
    "edge ids": ("no,from_tree,to_tree,length\n" + rows("9{row},{},{},3"), paw(scale=3)),
    "numbered names": ("tree1 tree2\n" + rows("{} {}"), paw()),
    "start and end are times": ("a,b,start,end\n" + rows("{},{},{row},9"), paw()),
    "NumPy's header": ("# source,target,length\n" + rows("{},{},3"), paw(scale=3)),
    "header in a comment": ("# i j length\n" + rows("{} {} 3"), paw(scale=3)),
    "float ids": (rows("{},{}.0", NUMBERED_PAW), paw(NUMBERED_PAW)),
    "labelled matrix": (ADJACENCY.to_csv(), paw()),
    "shuffled matrix": (ADJACENCY.iloc[::-1].to_csv(sep=";", index_label="tree"), paw()),
    "matrix between spaces": (ADJACENCY.to_string(), paw()),
    "matrix below names": (ADJACENCY.to_csv(index=False), paw()),
    "bare matrix": (ADJACENCY.to_csv(index=False, header=False), paw(MATRIX_PAW)),
    "networkx's dicts": (rows("{} {} {{'weight': 4, 'c': '#f00'}}"), paw(scale=1 / 4)),
    "NumPy in dicts": (rows("{},{},{{'length': np.float64(4.0)}}"), paw(scale=4)),
    "Pajek": (PAJEK + "*Arcs\n*Edges\n" + rows("{} {} 2", MATRIX_PAW), paw(scale=1 / 2)),
    "Pajek without labels": ("*Vertices 4\n*Edges\n" + rows("{} {}", MATRIX_PAW), paw(MATRIX_PAW)),
    "GEXF": ("\n".join(networkx.generate_gexf(networkx.Graph(PAW))), paw()),
    "GEXF leaves out weights of 1": (
        '<gexf xmlns="http://gexf.net/1.3"><graph><edges><edge source="a" target="b"/>'
        '<edge source="b" target="c" weight="4"/></edges></graph></gexf>',
        {frozenset("ab"): 1, frozenset("bc"): 1 / 4},
    ),
    "nested GraphML": (graphml(f'<node id="wood"><graph>{XML_EDGES}</graph></node>'), paw()),
    "odd GraphML values": (
        graphml(
            '<node id="oak"><data key="a"> True </data><data key="b">NA</data></node>' + XML_EDGES,
            '<key id="a" attr.name="old" attr.type="boolean"/><key id="b" attr.type="int"/>',
        ),
        paw(),
    ),
    "GML's numbers": (
        'graph [ node [ id 1 label "a 2e3 b" x nan ] node [ id 2 label "c" x -Inf ]\n'
        "edge [ source 1 target 2 weight 4E-3] ]",
        {frozenset(["a 2e3 b", "c"]): 250},
    ),
    "signs as ids": ("from,to\n#,x\n%,x\n", {frozenset("#x"): 1, frozenset("%x"): 1}),
    "two forms of an accent": ("Zo\u00eb x\nx Zoe\u0308\n", {frozenset(["Zo\u00eb", "x"]): 1}),
    "repeats": ("3 4\n3 4\n3 4\n", {frozenset("34"): 1 / 3}),
    "both directions": ("3 4\n4 3\n", {frozenset("34"): 1}),
    "KONECT's parallel edges": ("% sym positive\n3 4\n4 3\n", {frozenset("34"): 1 / 2}),
    "KONECT's two sides": (
        "% bip unweighted\n1 1\n2 1\n",
        {frozenset([f"left:{node}", "right:1"]): 1 for node in "12"},
    ),
}


@pytest.mark.parametrize("case", READ)
def test_the_graph_that_was_meant(save, case):
    text, expected = READ[case]
    assert resistances(rcf.read_graph(save(text))) == pytest.approx(expected)


MTX = "%%MatrixMarket matrix coordinate real symmetric\n"
ENDS_2_3 = "--source 2 --target 3"
ADVISED = {
    "Unix times": (rows("{} {} 170000000{row}"), "--unweighted", paw()),
    "milliseconds": (rows("{} {} 170000000000{row}"), "--unweighted", paw()),
    "dates": (rows("{} {} 2021030{row}"), "--unweighted", paw()),
    "lengths like years": (rows("{} {} 2000"), "--length 3", paw(scale=2000)),
    "two unnamed columns": (rows("{} {} 7 3"), "--length 4", paw(scale=3)),
    "unknown name in a comment": ("# from to km\n" + rows("{} {} 3"), "--length 3", paw(scale=3)),
    "unknown header": (FRAME.to_csv(index=False), "--header", paw()),
    "pandas' column numbers": ("0,1\n" + rows("{},{}"), "--header", paw()),
    "size line": ("4 4\n" + rows("{} {}", MATRIX_PAW), "--header", paw(MATRIX_PAW)),
    "unnamed index": (FRAME.to_csv(header=False), ENDS_2_3, paw()),
    "unnamed index of numbers": (rows("{row} {} {}", NUMBERED_PAW), ENDS_2_3, paw(NUMBERED_PAW)),
    "times first": (rows("10{row}0 {} {}", NUMBERED_PAW), ENDS_2_3, paw(NUMBERED_PAW)),
    "unsorted ids": ("50 5 6\n20 6 7\n90 7 5\n30 7 8\n", ENDS_2_3, paw(NUMBERED_PAW)),
    "id first": ("id,p,q\n" + rows("{row},{},{}", NUMBERED_PAW), ENDS_2_3, paw(NUMBERED_PAW)),
    "relation in the middle": (rows("{} shades {}"), "--source 1 --target 3", paw()),
    "table of distances": ((3 * ADJACENCY).to_csv(), "--length value", paw(scale=3)),
    "matrix with a diagonal": (
        (ADJACENCY + np.eye(4, dtype=int)).to_csv(index=False, header=False),
        "--matrix",
        paw(MATRIX_PAW),
    ),
    "users and items": (
        "userId,movieId\n1,2\n2,1\n",
        "--bipartite",
        {frozenset(["left:1", "right:2"]): 1, frozenset(["left:2", "right:1"]): 1},
    ),
    "opposite resistors": ("u,v,length\na,b,20\nb,a,30\n", "--undirected", {frozenset("ab"): 12}),
    "uphill and downhill": ("u,v,length\na,b,20\nb,a,30\n", "--directed", {frozenset("ab"): 20}),
    "negative entries": (
        MTX + "4 4 4\n" + rows("{} {} -1", MATRIX_PAW),
        "--unweighted",
        paw(MATRIX_PAW),
    ),
}


@pytest.mark.parametrize("case", ADVISED)
def test_the_advice_gives_the_graph_that_was_meant(save, case):
    text, advice, expected = ADVISED[case]
    path = save(text)
    with pytest.raises(UserError, match=re.escape(advice)):
        rcf.read_graph(path)
    main(["curvature", str(path), "-q", "-o", str(path.with_suffix(".csv")), *advice.split()])
    table = pandas.read_csv(path.with_suffix(".csv"), dtype={"source": str, "target": str})
    found = {frozenset((row.source, row.target)): row.resistance for row in table.itertuples()}
    assert found == pytest.approx(expected)


ENTRIES = rows("{} {} 1", MATRIX_PAW)


@pytest.mark.parametrize(
    ("name", "faulty", "advice", "corrected"),
    [
        ("a.mtx", "4 4 4\n" + ENTRIES, "lacks a first line", MTX + "4 4 4\n" + ENTRIES),
        ("a.mtx", MTX + ENTRIES, "rows, columns and entries", MTX + "4 4 4\n" + ENTRIES),
        (
            "a.mtx",
            MTX + "4 4 5\n2 1 1\n" + ENTRIES,
            "Write general for symmetric",
            MTX.replace("symmetric", "general") + "4 4 5\n2 1 1\n" + ENTRIES,
        ),
        ("a.txt", ENTRIES + "#1 4 1\n", "line 5: .* put a space", ENTRIES + "# 1 4 1\n"),
        ("a.txt", "oak yew\n" + rows("{} {} 1"), "line 1: it names a node", rows("{} {} 1")),
        ("a.txt", rows("{} {}", PAW[:3]) + "# fir\n", 'as "#"', rows("{} {}", PAW[:3]) + '"#" fir'),
        ("a.csv", 2 * ("from,to\n" + rows("{},{}")), "line 6: it repeats", rows("{},{}")),
    ],
)
def test_the_advised_correction_works(save, name, faulty, advice, corrected):
    with pytest.raises(UserError, match=advice):
        rcf.read_graph(save(faulty, name))
    found = resistances(rcf.read_graph(save(corrected, name)))
    assert sorted(found.values()) == pytest.approx([2 / 3, 2 / 3, 2 / 3, 1])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.sif", rows("{} pd {}"), "is Cytoscape's SIF"),
        ("a.gr", rows("a {} {} 1", MATRIX_PAW), "is DIMACS"),
        ("a.txt", "c trees\np edge 4 4\n" + rows("e {} {}", MATRIX_PAW), "is DIMACS"),
        ("a.txt", "graph G {\n" + rows("{} -- {}") + "}", "is DOT"),
        ("a.txt", rows("({}, {})", MATRIX_PAW), "is a list of tuples"),
        ("a.txt", "1: 2 3\n2: 1 3\n3: 1 2\n", "is an adjacency list"),
        ("a.txt", '{"nodes": [], "links": []}', "is JSON"),
        ("a.net", PAJEK + "*Edgeslist\n1 2 3\n", "is Pajek with other parts"),
        ("a.net", PAJEK.replace("elm", "oak") + "*Edges\n1 2\n", "a label of its own"),
        ("a.net", PAJEK + "*Edges\n1 2 0,5\n", "not two vertices and a weight"),
        ("a.graphml", graphml(f"{XML_EDGES}</graph><graph>"), "holds 2 graphs"),
        ("a.mtx", MTX + "3 3 2\n2 1 1\n3 1 -2\n", r"entry \(3, 1\): the weight is -2"),
        ("a.csv", ",x,y,z\nann,0,1,1\nbo,1,0,1\n", "as in a matrix"),
    ],
)
def test_what_is_not_read_is_named(save, name, text, message):
    with pytest.raises(UserError, match=message):
        rcf.read_graph(save(text, name))


def test_an_option_that_does_not_apply_is_refused(save):
    with pytest.raises(UserError, match="--source does not apply"):
        rcf.read_graph(save(graphml(XML_EDGES)), source="1", target="2")


def streets(*arcs):
    return networkx.MultiDiGraph((a, b, {"length": length}) for a, b, length in arcs)


def test_parallel_streets_conduct_side_by_side(save):
    graph = streets(("a", "b", 20), ("b", "a", 20), ("a", "b", 30), ("b", "a", 30), ("b", "c", 5))
    path = save("".join(networkx.generate_graphml(graph)))
    networks = [rcf.from_networkx(g, length="length") for g in (graph, graph.to_undirected())]
    networks += [
        rcf.read_graph(path),
        rcf.read_graph(save("a b 20\na b 30\nb c 5", "b"), length="3"),
    ]
    for output in path.with_suffix(".csv"), path.with_suffix(".graphml"):
        main(["curvature", str(path), "-q", "-o", str(output)])
        networks.append(rcf.read_graph(output))
    shortest = rcf.from_networkx(streets(("a", "b", 20), ("b", "c", 5)), length="length")
    expected = shortest.with_ricci_curvature().edge_values["ricci_curvature"]
    for network in networks:
        assert resistances(network) == pytest.approx({frozenset("ab"): 12, frozenset("bc"): 5})
        assert network.with_ricci_curvature().edge_values["ricci_curvature"].equal(expected)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.floats(0.1, 10)), max_size=12))
def test_a_multigraph_has_the_resistances_of_its_laplacian(edges):
    edges = [*edges, *((node, node + 1, 1) for node in range(4))]
    graph = networkx.MultiGraph((a, b, {"d": d, "conductance": 1 / d}) for a, b, d in edges)
    inverse = np.linalg.pinv(
        networkx.laplacian_matrix(graph, range(5), "conductance").toarray(), 1e-10
    )
    for (a, b), found in resistances(rcf.from_networkx(graph, length="d")).items():
        assert found == pytest.approx(inverse[a, a] + inverse[b, b] - 2 * inverse[a, b])


def test_a_length_of_zero_can_be_raised(save):
    path = save("".join(networkx.generate_graphml(streets(("a", "b", 9.0), ("b", "c", 0.0)))))
    with pytest.raises(UserError, match=r"edge \('b', 'c'\): the length is 0.*--min-length"):
        rcf.read_graph(path)
    assert rcf.read_graph(path, min_length=0.5).length.tolist() == [9, 0.5]


def test_equal_points_stay_joined():
    points = np.array([0.0, 0, 1, 3])
    table = abs(points[:, None] - points)
    stored = scipy.sparse.csr_array((table.ravel(), np.indices(table.shape).reshape(2, -1)))
    for matrix in table, stored:
        with pytest.raises(UserError, match=r"entry \(0, 1\) is 0.*min_length="):
            rcf.from_scipy(matrix, values="length")
        network = rcf.from_scipy(matrix, values="length", min_length=0.01)
        assert network.length.tolist() == [0.01, 1, 3, 1, 3, 2]
    stored.eliminate_zeros()
    assert rcf.from_scipy(stored, values="length").edge_count == 5


def test_a_network_sends_chosen_edges_and_pairs_to_the_functions():
    network = rcf.from_networkx(networkx.Graph(PAW))
    with pytest.raises(UserError, match=r"For edges=, call rcf_torch\.lly_curvature"):
        network.with_ricci_curvature(edges=network.edge_index[0, :1])
    with pytest.raises(UserError, match=r"For pairs=, call rcf_torch\.effective_resistance"):
        network.with_resistance_curvature(pairs=network.edge_index)


def written(path):
    main(["communities", str(path), "-q", "-o", str(path.with_name("out.graphml"))])
    return networkx.read_graphml(path.with_name("out.graphml"))


def test_names_and_attributes_are_kept(save):
    graph = networkx.Graph([("n0", "n1", {"score": 4})])
    graph.add_nodes_from([("n0", {"name": "oak", "community": "old"}), ("n1", {"name": "elm"})])
    path = save("".join(networkx.generate_graphml(graph)))
    with pytest.warns(Notice, match="not used: score"):
        assert rcf.read_graph(path).nodes == ["oak", "elm"]
    assert rcf.read_graph(path, names="id").nodes == ["n0", "n1"]
    result = written(path)
    assert result["oak"]["elm"]["score"] == 4
    assert result.nodes["oak"]["input_community"] == "old"

    gml = "graph [ node [ id 1 graphics [ x 2 ] ] node [ id 2 ] edge [ source 1 target 2 ] ]"
    assert written(save(gml)).nodes["1"]["graphics"] == '{"x": 2}'
    assert written(save("from,to,soil\noak,elm,clay\n"))["oak"]["elm"]["soil"] == "clay"


@given(st.integers(4, 9), st.integers(0, 999), st.sampled_from(["csv", "gml", "pajek", "mtx"]))
def test_what_libraries_write_is_read_back(tmp_path_factory, size, seed, form):
    graph = networkx.connected_watts_strogatz_graph(size, 2, 0.5, seed=seed)
    for power, (*_, data) in enumerate(graph.edges(data=True)):
        data["weight"] = 10.0**-power
    graph = networkx.relabel_nodes(graph, lambda node: str(node + 1))
    path = tmp_path_factory.mktemp("written") / f"graph.{form}"
    if form == "csv":
        networkx.to_pandas_adjacency(graph).to_csv(path)
    elif form == "mtx":
        scipy.io.mmwrite(path, networkx.to_scipy_sparse_array(graph, sorted(graph)))
    else:
        getattr(networkx, f"write_{form}")(graph, path)
    found = rcf.read_graph(path, weight="value" if form in ("csv", "mtx") else None).to_networkx()
    assert set(map(frozenset, found.edges)) == set(map(frozenset, graph.edges))
    assert all(found[a][b]["weight"] == pytest.approx(w) for a, b, w in graph.edges(data="weight"))
