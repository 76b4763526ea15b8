import csv
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine
from torch.nn.functional import normalize
from torch_geometric.nn import GCNConv

import rcf_torch as rcf
from rcf_torch import gsl
from rcf_torch.gsl import cli, datasets, run
from rcf_torch.gsl.config import VARIANTS, Config
from rcf_torch.gsl.learner import Learner
from rcf_torch.training.config import load

CONFIGS = sorted((Path(__file__).parents[1] / "configs/gsl").glob("*.yaml"))


def as_matrix(graph, n):
    index, weight = graph.edges()
    half = weight.new_zeros(n, n).index_put(tuple(index), weight)
    return half + half.T


def prepared(*overrides, source=Path("gsl/wine")):
    config = load(Config, source, ["progress=false", *overrides])
    table = datasets.load(config.data)
    split = datasets.split(table, config.data, config.seed)
    return Learner(config, table, split), table, split


@pytest.mark.parametrize("kind", [gsl.DiagonalGenerator, gsl.MLPGenerator])
def test_generators_follow_the_dense_description(kind, device):
    x = torch.randn(60, 5, dtype=torch.float64, device=device, requires_grad=True)
    graph = kind(5, k=40).to(x)(x)
    cosine = normalize(x.tanh()) @ normalize(x.tanh()).T
    kept = (cosine * (cosine >= cosine.topk(41).values[:, -1:])).relu()
    expected = (kept + kept.T) / 2
    scale = expected.sum(1).rsqrt()
    expected = scale[:, None] * expected * scale
    messages, weight, own = graph.normalised()
    found = own.diag().index_put(tuple(messages.as_tensor()), weight)
    torch.testing.assert_close(found, expected)
    incoming = torch.randn_like(found)
    torch.testing.assert_close(*(torch.autograd.grad(m, x, incoming) for m in (found, expected)))


def test_rows_of_zeros_attract_no_edges():
    x = torch.cat([torch.zeros(3, 50), torch.rand(40, 50).lt(0.2).float()])
    assert as_matrix(gsl.NeighbourGenerator(2)(x), 43)[:3, 3:].max() < 1e-6


def test_the_free_generator_starts_as_the_nearest_neighbours():
    x = torch.rand(30, 4)
    free, fixed = (
        as_matrix(g(x), 30) for g in (gsl.FullGenerator(x, 3), gsl.NeighbourGenerator(3))
    )
    assert torch.equal(free == 1, fixed > 0)


@pytest.mark.parametrize("n", [50, 300])
@pytest.mark.parametrize("width", [2, 9])
def test_the_gcn_agrees_with_pyg(n, width, device):
    x = torch.randn(n, 4, dtype=torch.float64, device=device, requires_grad=True)
    graph, network = gsl.NeighbourGenerator(5)(x), gsl.GCN(4, width, 3).to(x).eval()
    index, weight = graph.edges()
    index, weight, expected = torch.cat([index, index.flip(0)], 1), weight.repeat(2), x
    for layer in network.first, network.second:
        peer = GCNConv(layer.linear.in_features, layer.linear.out_features)
        peer.lin.weight, peer.bias = layer.linear.weight, layer.linear.bias
        expected = peer(expected if layer is network.first else expected.relu(), index, weight)
    found, incoming = network(x, graph.normalised()), torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(y, x, incoming, retain_graph=True) for y in (found, expected))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("dropout", [0.0, 0.2, 0.5])
def test_dropout_keeps_the_mean_and_has_exact_gradients(dropout):
    network = gsl.GCN(3, 64, 2, dropout, edge_dropout=0.3).double()
    x = torch.randn(1, 3, dtype=torch.float64)
    mean = network(x.expand(20_000, 3)).mean(0, keepdim=True)
    torch.testing.assert_close(mean, network.eval()(x), atol=0.01, rtol=0)

    def seeded(x):
        torch.manual_seed(1)
        return network.train()(x, gsl.NeighbourGenerator(2)(x).normalised())

    x = torch.rand(6, 3).double().requires_grad_()
    assert torch.autograd.gradcheck(seeded, x)
    with mock.patch("rcf_torch.gsl.gcn._MOST_NODES_AS_MATRIX", 0):
        assert torch.autograd.gradcheck(seeded, x)


@pytest.mark.parametrize("n", [40, 300])
def test_the_flow_and_its_loss_sit_on_the_generated_graph(n):
    x, generator = torch.rand(n, 6), gsl.DiagonalGenerator(6, k=5)
    graph, loss = gsl.LearnedGraph(generator, rcf.ResistanceFlow(eta=1), with_loss=True)(x)
    expected = rcf.resistance_flow(as_matrix(generator(x), n), eta=1)
    torch.testing.assert_close(as_matrix(graph, n), expected)
    scale = generator.embedding[0].scale
    gradients = (torch.autograd.grad(v, scale) for v in (loss, rcf.curvature_loss(expected)))
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-3)


def test_between_refreshes_the_edges_and_factors_stay():
    x = torch.rand(50, 6)
    learned = gsl.LearnedGraph(gsl.NeighbourGenerator(4), rcf.ResistanceFlow(), refresh_every=3)
    first, same, moved, fresh = (learned(points)[0] for points in (x, x, x.flip(0), x.flip(0)))
    torch.testing.assert_close(same.weight, first.weight)
    assert moved.pattern is first.pattern
    torch.testing.assert_close(as_matrix(fresh, 50), as_matrix(first, 50).flip(0, 1))


@pytest.mark.parametrize(
    "setting", [*(f"variant={v}" for v in VARIANTS), "graph.generator=mlp", "graph.generator=fp"]
)
def test_every_variant_learns_wine(setting):
    learner, table, split = prepared("epochs=40", setting)
    before = [p.clone() for p in learner.model.parameters()]
    assert run.accuracies(learner.fit(), table, split)["test"] > 0.85
    assert not any(map(torch.equal, before, learner.model.parameters()))


def test_splits_are_stratified_and_test_labels_unused():
    learner, table, split = prepared("epochs=10")
    assert [len(rows) for rows in split] == [10, 20, 148]
    assert sorted(np.concatenate(split)) == list(range(178))
    assert np.bincount(table.labels[split.train]).tolist() == [3, 4, 3]
    logits = learner.fit().logits
    table.labels[split.test] = 0
    assert torch.equal(Learner(learner.config, table, split).fit().logits, logits)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_each_config_takes_a_step(path, request):
    given = load(Config, path).data.path
    file = (
        [f"data.path={request.getfixturevalue('data')}/vectors/{Path(given).name}"] if given else []
    )
    plain = ["variant=slaps"] if given else []  # Their flow takes seconds.
    learner, _, _ = prepared("warm_up=0", *file, *plain, source=path)
    assert learner.step(0).logits.isfinite().all()


def test_a_users_table_gets_predictions_and_a_graph(tmp_path, capsys):
    features, labels = load_wine(return_X_y=True)
    names = ["=red", "007", "NA"]
    with (tmp_path / "mine.csv").open("w", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerow(["Id", *"abcdefghijklm", "Class"])
        for i, (values, label) in enumerate(zip(features, labels, strict=True)):
            writer.writerow([f"w{i}", *values, "" if i % 3 else names[label]])
    settings = ["epochs=40", "name=a", "data.no_label=[]"]
    cli.main([f"data.path={tmp_path}/mine.csv", f"output={tmp_path}", *settings])
    assert "178 rows, 13 features" in capsys.readouterr().out

    folder = tmp_path / "a-flow+loss-1"
    rows, edges = (
        list(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("predictions.csv", "graph.csv")
    )
    written = np.array(["'=red", "007", "NA"])[labels]
    assert [row["id"] for row in rows] == [f"w{i}" for i in range(178)]
    assert np.mean(written == [row["prediction"] for row in rows]) > 0.9
    assert sum(row["part"] == "unlabelled" for row in rows) == 118
    assert (
        np.mean([labels[int(e["source"][1:])] == labels[int(e["target"][1:])] for e in edges])
        > 0.85
    )
    assert json.loads((folder / "results.json").read_text())["accuracy"]["test"] > 0.8
    assert load(Config, folder / "config.yaml").epochs == 40
    assert {"curves.png", "metrics.csv", "tensorboard"} < {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["data.train=2"], "cannot give 2 for training"),
        (["graph.kk=1"], "config key graph.kk"),
        (["classifier.dropout=1"], "must be in"),
        (["data.path=nowhere.csv"], "cannot read nowhere.csv"),
        (["--variants", "mlp,gat"], "variant must be one of"),
    ],
)
def test_faults_end_in_a_message(tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit):
        cli.main([*arguments, f"output={tmp_path}"])
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
