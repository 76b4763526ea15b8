import graphs
import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import RandomLinkSplit, ToSparseTensor
from torch_geometric.utils import is_undirected, to_undirected

import rcf_torch as rcf
from rcf_torch import transforms

EXACT = [
    transforms.AddResistanceCurvature(),
    transforms.AddResistanceCurvature("node_curvature", "curvature", None),
    transforms.AddRicciCurvature(),
    transforms.AddRicciCurvature(alpha=0.2, node_attr=None),
    transforms.ReweightByResistanceFlow(n_iter=2),
    transforms.ReweightByRicciFlow(n_iter=2),
    transforms.DGSLGraph(k=3),
    transforms.SparsifyByResistance(edges_per_node=1e6),
]


def sample(n, degree=3):
    """The last node is isolated."""
    edge_index, weight = to_undirected(*graphs.random_graph(n - 1, degree))
    attributes = torch.rand(len(weight), 2).double()
    return Data(
        torch.rand(n, 3).double(), edge_index, attributes, torch.rand(1), edge_weight=weight
    )


@pytest.mark.parametrize("transform", EXACT, ids=repr)
def test_a_batch_gives_what_its_graphs_give_alone(transform, device):
    parts = [sample(n).to(device) for n in (30, 2, 300, 12)]
    batch = Batch.from_data_list(parts)
    before = batch.clone()
    for found, part in zip(transform(batch).to_data_list(), parts, strict=True):
        assert_close(found.to_dict(), transform(part).to_dict())
        assert found.validate()
    assert_close(batch.to_dict(), before.to_dict())
    assert_close(batch[2].to_dict(), parts[2].to_dict())


def test_features_are_appended_and_weights_respected():
    data = sample(20)
    graph = data.edge_index, data.edge_weight
    result = transforms.AddRicciCurvature()(transforms.AddResistanceCurvature()(data))
    node, edge = rcf.resistance_curvature(*graph, num_nodes=20)
    ricci = rcf.lly_curvature(data.edge_index, edge_weight=data.edge_weight)
    added = torch.stack([rcf.effective_resistance(*graph), edge, ricci], 1)
    assert_close(result.edge_attr, torch.cat([data.edge_attr, added], 1))
    assert_close(result.x[:, [0, 1, 2, 4]], torch.cat([data.x, node[:, None]], 1))
    assert_close(result.x[0, [3, 5]], added[data.edge_index[0] == 0].mean(0)[[0, 2]])
    assert result.x[-1, 3:].tolist() == [0, 1, 0]


def test_reweighting_weakens_a_bridge():
    barbell = torch.tensor([[0, 1, 2, 2, 3, 4, 5, 0], [1, 2, 0, 3, 4, 5, 3, 0]])
    for transform in transforms.ReweightByResistanceFlow(), transforms.ReweightByRicciFlow():
        weight = transform(Data(edge_index=barbell, num_nodes=6)).edge_weight
        assert (weight.argmin(), weight[-1], weight.dtype) == (3, 1, torch.float32)


def test_a_new_graph_drops_the_old_edges_attributes():
    data = sample(20)
    data.pos = torch.rand(20, 2)
    result = transforms.DGSLGraph(k=4)(data)
    assert_close((result.edge_index, result.edge_weight), rcf.dgsl_rcf(data.pos, 4))
    assert set(result.keys()) == {"x", "y", "pos", "edge_index", "edge_weight"}


def test_the_sparsifier_keeps_the_spectrum_and_the_bridges():
    clique = torch.combinations(torch.arange(100)).T
    edge_index = to_undirected(torch.cat([clique, torch.tensor([[0], [100]])], 1))
    data = Data(edge_index=edge_index, edge_attr=edge_index.T.float(), num_nodes=101)
    result = transforms.SparsifyByResistance(edges_per_node=20)(data)
    assert result.num_edges / 2 == pytest.approx(20 * 99, rel=0.1)
    assert is_undirected(result.edge_index, result.edge_weight)
    assert torch.equal(result.edge_attr.long().T, result.edge_index)
    pairs = torch.tensor([[0, 5, 7], [100, 6, 100]])
    thin = rcf.effective_resistance(result.edge_index, result.edge_weight, pairs=pairs)
    assert_close(thin, torch.tensor([1, 0.02, 1.02]), rtol=0.25, atol=0)


REWIRING = [transforms.SparsifyByResistance(edges_per_node=1), transforms.DGSLGraph(k=2)]


def clique(n=8, **attributes):
    edge_index = to_undirected(graphs.complete(n))
    return Data(torch.rand(n, 3), edge_index, **attributes)


@pytest.mark.parametrize("transform", REWIRING, ids=repr)
@pytest.mark.parametrize("key", ["edge_label", "rating"])
def test_the_labels_of_a_link_split_are_untouched(transform, key):
    data = Data(torch.rand(40, 3), to_undirected(graphs.cycle(40)))
    train, *_ = RandomLinkSplit(is_undirected=True, key=key)(data)
    assert len(train[key]) == train.num_edges
    result = transform(train)
    assert result[key] is train[key]
    assert result[f"{key}_index"] is train[f"{key}_index"]


@pytest.mark.parametrize("transform", REWIRING, ids=repr)
def test_attributes_that_fit_the_edges_by_chance_are_untouched(transform):
    others = {
        "face": torch.randint(8, (3, 56)),
        "train_idx": torch.arange(56),
        "graph_features": torch.rand(56),
        "test_edge_index": torch.randint(8, (2, 56)),
        "test_edge_weight": torch.rand(56),
    }
    result = transform(clique(**others))
    assert all(result[key] is value for key, value in others.items())


def test_edge_attributes_of_any_kind_follow_their_edges():
    data = clique()
    source = data.edge_index[0]
    data.update({"edge_label": source, "capacity": source.numpy(), "names": source.tolist()})
    result = REWIRING[0](data)
    assert result.num_edges < data.num_edges
    assert isinstance(result.capacity, np.ndarray)
    for key in "edge_label", "capacity", "names":
        assert list(result[key]) == result.edge_index[0].tolist()


def test_an_ambiguous_attribute_is_settled_by_edge_attrs():
    data = clique(y=torch.rand(56))
    with pytest.raises(ValueError, match=r"edge_attrs=\['y'\].*edge_attrs=\[\]"):
        REWIRING[0](data)
    assert transforms.SparsifyByResistance(1, edge_attrs=[])(data).y is data.y
    result = transforms.SparsifyByResistance(1, edge_attrs=["y"])(data)
    assert len(result.y) == result.num_edges < 56


def test_as_many_nodes_as_edges():
    data = clique(cost=torch.ones(56), y=torch.arange(56))
    data.x = torch.rand(56, 3)
    result = transforms.SparsifyByResistance(1, weight="cost")(data)
    assert len(result.cost) == result.num_edges < len(result.y) == len(result.x) == 56


def test_a_batch_whose_totals_agree_by_chance():
    parts = [clique(4, cost=torch.rand(12)), clique(2, cost=torch.rand(2))]
    parts[1].x = torch.rand(10, 3)
    batch = Batch.from_data_list(parts)
    assert batch.num_nodes == batch.num_edges
    result = transforms.AddRicciCurvature(edge_attr="curvature")(batch)
    assert [len(part.curvature) for part in result.to_data_list()] == [12, 2]
    assert "cost" not in transforms.DGSLGraph(k=2)(batch)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
@pytest.mark.parametrize("transform", EXACT, ids=repr)
def test_sparse_features_give_what_dense_ones_give(transform, layout):
    parts = [sample(9), sample(6)]
    expected = [transform(part).to_dict() for part in parts]
    for part in parts:
        part.x = part.x.to_sparse(layout=layout)
    results = [transform(part) for part in parts]
    if layout == torch.sparse_coo:  # PyG can take no other layout out of a batch.
        results += transform(Batch.from_data_list(parts)).to_data_list()
    for found, dense in zip(results, expected * 2, strict=False):
        assert found.x.layout == layout
        assert_close(found.to_dict() | {"x": found.x.to_dense()}, dense)


@pytest.mark.parametrize("empty", [torch.tensor([]), torch.empty(2, 0), torch.empty(0, 2).long()])
@pytest.mark.parametrize("transform", EXACT, ids=repr)
def test_any_empty_edge_index_means_no_edges(transform, empty):
    x = torch.rand(5, 2)
    found, expected = (transform(Data(x, edges)) for edges in (empty, torch.empty(2, 0).long()))
    assert found.edge_index.numel() == expected.edge_index.numel()
    del found.edge_index, expected.edge_index
    assert_close(found.to_dict(), expected.to_dict())


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("transform", EXACT, ids=repr)
def test_an_adjacency_matrix_is_never_left_stale(transform):
    with pytest.raises(ValueError, match=r"adj_t.*before ToSparseTensor"):
        transform(ToSparseTensor()(clique()))
    both = ToSparseTensor(remove_edge_index=False)(clique())
    if type(transform).__name__.startswith("Add"):
        assert transform(both).adj_t is both.adj_t
    else:
        with pytest.raises(ValueError, match="would leave the old graph in adj_t"):
            transform(both)


def test_as_pre_transform_and_in_workers(tmp_path):
    parts = [sample(n) for n in (10, 400, 20)]

    class Stored(InMemoryDataset):
        processed_file_names = "data.pt"

        def process(self):
            self.save([self.pre_transform(part) for part in parts], self.processed_paths[0])

    first, second = transforms.AddResistanceCurvature(), transforms.AddRicciCurvature()
    stored = Stored(tmp_path, transform=second, pre_transform=first)
    stored.load(stored.processed_paths[0])
    (batch,) = DataLoader(stored, batch_size=3, num_workers=1, timeout=60)
    assert_close(batch.x, torch.cat([second(first(part)).x for part in parts]))


@pytest.mark.parametrize(
    ("transform", "data", "message"),
    [
        (transforms.AddRicciCurvature(), HeteroData(), "to_homogeneous"),
        (transforms.AddRicciCurvature(), Data(torch.ones(2, 1)), "no edge_index"),
        (transforms.AddRicciCurvature(weight="cost"), sample(5), "no attribute 'cost'"),
        (transforms.AddRicciCurvature(weight="edge_attr"), sample(5), "edge_attr must have shape"),
        (transforms.DGSLGraph(), Data(num_nodes=3), "pos or x"),
        (EXACT[0], Data(torch.ones(2, 1), torch.tensor([[0.0, 1], [1, 0]])), r"use \.long"),
        (EXACT[0], Data(torch.ones(2, 1), torch.tensor([0, 1])), r"shape \(2, count\)"),
        (EXACT[0], Data(torch.ones(2, 1), torch.ones(2, 2).to_sparse()), "to_edge_index"),
        (EXACT[0], Data(np.ones((3, 1)), graphs.path(3)), "x must be a torch.Tensor"),
        (EXACT[0], Data(torch.ones(3, 2, 2), graphs.path(3)), "x must be a vector or a matrix"),
        (EXACT[0], clique(edge_attr=torch.ones(28, 1)), "edge_attr must have 56 rows"),
        (transforms.DGSLGraph(edge_attrs=["x"]), clique(), "no such edge attribute"),
    ],
)
def test_faults_are_named(transform, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        transform(data)
