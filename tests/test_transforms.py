import graphs
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader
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
    ],
)
def test_faults_are_named(transform, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        transform(data)
