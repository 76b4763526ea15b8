"""The coherence rule through the transforms, networks, commands and training scripts."""

import csv
import math
from pathlib import Path

import networkx
import pytest
import yaml
from test_command import table
from test_gsl import prepared
from test_transforms import sample
from torch.testing import assert_close
from torch_geometric.data import Batch

import rcf_torch as rcf
from rcf_command import main
from rcf_torch import transforms
from rcf_torch._runtime import memory
from rcf_torch._runtime.errors import UserError
from rcf_torch.dml import checkpoints
from rcf_torch.dml import config as dml_config
from rcf_torch.dml import model as dml_model
from rcf_torch.gsl import config as gsl_config
from rcf_torch.training.config import load

METHODS = "exact", "sketch", "auto"


@pytest.fixture
def caves(tmp_path, monkeypatch):
    """Four cliques of six nodes in a ring, also in the file in.txt."""
    monkeypatch.chdir(tmp_path)
    graph = networkx.ring_of_cliques(4, 6)
    networkx.write_edgelist(graph, "in.txt", data=False)
    return graph


@pytest.fixture
def no_factor_fits(monkeypatch):
    check = memory.check

    def check_without_room(needed, purpose, advice=""):
        check(1e18 if "exact factor" in purpose else needed, purpose, advice)

    monkeypatch.setattr(memory, "check", check_without_room)


def flow_keys(section):
    return tuple(section[key] for key in ("rule", "n_iter", "eta", "leak"))


@pytest.mark.parametrize("method", METHODS)
def test_transforms_give_the_functions_result_alone_and_in_a_batch(method, device):
    options = {"rule": "coherence", "leak": 0.1}
    reweight = transforms.ReweightByResistanceFlow(**options, method=method)
    build = transforms.DGSLGraph(k=3, **options, flow_method=method)
    parts = [sample(n).to(device) for n in (30, 2, 300, 12)]
    batch = Batch.from_data_list(parts)
    reweighted, built = reweight(batch).to_data_list(), build(batch).to_data_list()
    for part, in_reweighted, in_built in zip(parts, reweighted, built, strict=True):
        weight = rcf.resistance_flow(part.edge_index, part.edge_weight, **options, method=method)
        graph = rcf.dgsl_rcf(part.x, 3, **options, flow_method=method)
        for found in reweight(part), in_reweighted:
            assert_close(found.edge_weight, weight)
        for found in build(part), in_built:
            assert_close((found.edge_index, found.edge_weight), graph)


@pytest.mark.parametrize("kind", [transforms.ReweightByResistanceFlow, transforms.DGSLGraph])
def test_transforms_keep_the_stable_rule_and_refuse_a_leak_with_it(kind):
    data = sample(20)
    assert_close(kind()(data).edge_weight, kind(n_iter=1, eta=0.2)(data).edge_weight)
    with pytest.raises(ValueError, match="goes with rule='coherence'"):
        kind(leak=0.1)(data)


def test_a_network_has_coherence_and_its_flow(caves):
    networkx.set_edge_attributes(caves, {edge: 1 + sum(edge) % 3 for edge in caves.edges}, "km")
    caves.add_node("alone")
    network = rcf.from_networkx(caves, length="km")
    graph = network.edge_index, 1 / network.length
    measured = network.with_coherence(leak=0.1)
    assert_close(measured.edge_values["coherence"], rcf.coherence(*graph, leak=0.1))
    result = measured.to_networkx()
    around = [data["coherence"] for data in result[0].values()]
    assert result.nodes[0]["coherence"] == pytest.approx(sum(around) / len(around))
    options = {"rule": "coherence", "method": "sketch"}
    flowed = measured.with_resistance_flow(**options)
    assert_close(flowed.weight, rcf.resistance_flow(*graph, **options))
    assert not flowed.edge_values
    with pytest.raises(UserError, match=r"rcf_torch\.coherence"):
        network.with_coherence(pairs=network.edge_index)


@pytest.mark.parametrize("method", ["exact", "sketch"])
def test_commands_give_the_networks_results(caves, capsys, method):
    network, options = rcf.read_graph("in.txt"), {"leak": 0.1, "method": method}
    common = "in.txt", "--leak=0.1", f"--method={method}"
    rows, _ = table(capsys, "curvature", *common, "--kind=coherence")
    expected = network.with_coherence(**options).edge_values["coherence"]
    assert [float(row["coherence"]) for row in rows] == pytest.approx(expected.tolist())
    rows, _ = table(capsys, "flow", *common, "--rule=coherence")
    expected = network.with_resistance_flow(rule="coherence", n_iter=3, eta=1, **options).weight
    assert [float(row["weight"]) for row in rows] == pytest.approx(expected.tolist())
    rows, _ = table(capsys, "communities", *common, "--rule=coherence")
    assert len({row["community"] for row in rows}) == 4
    assert len({(int(row["node"]) // 6, row["community"]) for row in rows}) == 4


@pytest.mark.parametrize("command", ["curvature --kind", "flow --rule", "communities --rule"])
def test_commands_draw_coherence(caves, command):
    main([*command.split(), "coherence", "in.txt", "--plot=a.svg", "-o", "a.graphml"])
    assert ("coherence" in Path("a.svg").read_text()) == ("communities" not in command)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("flow --leak 0.1", "--leak goes with --rule coherence"),
        ("flow --rule paper --method sketch", "--method goes with --rule coherence"),
        ("communities --leak 0.1", "--leak goes with --rule coherence"),
        ("communities --kind ricci --rule coherence", "--rule goes with --kind resistance"),
        ("communities --rule coherence --tol 0.1", "--tol goes with --kind ricci"),
        ("curvature --method auto", "--method goes with --kind coherence"),
        ("curvature --kind coherence --alpha 0", "--alpha goes with --kind ricci"),
        ("flow --rule coherence --leak 0", "leak must be positive"),
    ],
)
def test_options_that_do_not_go_together(caves, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main([*arguments.split(), "in.txt", "-o", "a.csv"])
    assert not Path("a.csv").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "curvature big.txt -o a.csv",
        "flow big.txt -o a.csv --plot a.png",
        "train-gsl data.name=cancer epochs=2 denoiser.width=8",
    ],
)
def test_a_factor_that_does_not_fit_names_options_that_work(
    caves, no_factor_fits, capsys, arguments
):
    networkx.write_edgelist(networkx.random_regular_graph(4, 600, seed=0), "big.txt", data=False)
    with pytest.raises(SystemExit) as refusal:
        main(arguments.split())
    message = f"{capsys.readouterr().err}{refusal.value.code}".splitlines()
    del refusal  # Its traceback would keep native objects alive until the interpreter exits.
    (advice,) = [line.partition("no factor with ")[2] for line in message if "no factor" in line]
    assert advice.endswith(("--method sketch", "flow.method=sketch"))
    main([*arguments.split(), *advice.split()])
    assert [*Path().glob("a.csv"), *Path().glob("runs/*/results.json")]


@pytest.mark.parametrize(
    "overrides",
    [
        "variant=flow",
        "variant=flow+loss",
        "variant=flow+loss graph.refresh_every=3 graph.activation=relu",
        "variant=flow+loss graph.generator=fp",
        "variant=flow flow.method=sketch graph.refresh_every=2",
        "variant=flow+loss flow.method=sketch",
    ],
)
def test_slaps_trains(overrides):
    common = "flow.rule=coherence", "flow.leak=0.1", "epochs=7", "denoiser.width=16"
    learner, *_ = prepared(*common, *overrides.split())
    flow = learner.model.graph.flow
    assert (flow.rule, flow.n_iter, flow.eta, flow.leak) == ("coherence", 3, 1, 0.1)
    learner.fit()
    assert all(math.isfinite(value) for row in learner.history for value in row.values())
    gradients = [parameter.grad for parameter in learner.model.graph.parameters()]
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


@pytest.mark.parametrize("second", ["curvature.rule=coherence", "curvature.graph=layer"])
def test_the_demo_trains_and_records_its_flows(caves, monkeypatch, second):
    monkeypatch.setattr("rcf_torch.training.runs.plot", lambda *_: None)
    short = "optimizer.steps=3", "hardware.accelerator=cpu", "variant=flow+loss"
    main(["train-dml", *short, "layer.rule=coherence", "layer.leak=0.1", second])
    (folder,) = Path("runs").iterdir()
    stored = checkpoints.read(folder / "last.pt")["config"]
    assert stored == yaml.safe_load((folder / "config.yaml").read_text())
    assert flow_keys(stored["layer"]) == ("coherence", 3, 1, 0.1)
    curvature = ("coherence", 3, 1, 0.03) if "rule" in second else ("stable", 1, 0.2, 0.03)
    assert flow_keys(stored["curvature"]) == curvature
    (layer,) = rcf.flow_layers(dml_model.build(load(dml_config.Config, stored))).values()
    assert flow_keys(vars(layer)) == flow_keys(stored["layer"])
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    assert [math.isfinite(float(row["loss"])) for row in rows] == [True] * 3


def test_configs_that_name_no_rule_keep_their_meaning():
    config = load(dml_config.Config, {"curvature": {"n_iter": 2, "eta": 0.5}})
    assert flow_keys(vars(config.layer))[:3] == ("stable", 3, 0.2)
    assert flow_keys(vars(config.curvature))[:3] == ("stable", 2, 0.5)
    flow = load(gsl_config.Config, {"data": {"name": "wine"}}).flow
    assert flow_keys(vars(flow))[:3] == ("stable", 1, 0.2)


def test_a_stored_run_can_be_repeated_under_another_rule():
    stored = {"layer": {"rule": "coherence", "n_iter": 3, "eta": 1.0, "leak": 0.1}}
    layer = load(dml_config.Config, stored, ["layer.rule=stable", "layer.eta=null"]).layer
    assert layer.flow_options() == {"rule": "stable", "n_iter": 3, "eta": 0.2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train-dml layer.leak=0.1", "goes with layer.rule=coherence"),
        ("train-dml variant=plain layer.leak=0.1", "plain variant has no layer"),
        ("train-dml variant=static layer.rule=coherence", "static variant has no flow"),
        ("train-dml layer.n_iter=0 layer.rule=coherence", "layer.n_iter is 0"),
        ("train-dml curvature.rule=coherence", "only the variant flow+loss"),
        ("train-dml variant=flow+loss curvature.leak=0.1", "goes with curvature.rule=coherence"),
        ("train-dml variant=flow+loss curvature.graph=layer curvature.rule=coherence", "is layer"),
        ("train-dml layer.rule=ricci", "layer.rule must be one of stable, coherence"),
        ("train-dml layer.rule=coherence layer.leak=0", "layer.leak must be positive"),
        ("train-gsl flow.leak=0.1", "goes with flow.rule=coherence"),
        ("train-gsl flow.method=sketch", "goes with flow.rule=coherence"),
        ("train-gsl variant=slaps flow.rule=coherence", "slaps has no flow"),
        ("train-gsl flow.rule=coherence flow.method=fast", "flow.method must be"),
    ],
)
def test_training_settings_that_cannot_take_effect(caves, capsys, arguments, message):
    with pytest.raises(SystemExit, match="1"):
        main(arguments.split())
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()
