"""train_dml.py from end to end."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from rcf_torch._runtime.errors import UserError
from rcf_torch.dml import checkpoints, cli, datasets, evaluation, learner, metrics, run
from rcf_torch.dml.config import PROTOCOLS, Config
from rcf_torch.dml.images import Images
from rcf_torch.training.config import load

ROOT = Path(__file__).parents[1]
DEMO = ROOT / "configs/demo.yaml"
SHIPPED = sorted([*ROOT.glob("configs/*.yaml"), *ROOT.glob("configs/paper/*.yaml")])


@pytest.fixture
def pictures(tmp_path):
    """Twelve classes of five images, but for a training class of two and a test class of one."""
    random = np.random.RandomState(0)
    for label in range(12):
        folder, colour = tmp_path / f"pictures/class {label:02}", random.rand(3)
        folder.mkdir(parents=True)
        for i in range({0: 2, 11: 1}.get(label, 5)):
            pixels = 255 * (0.4 * colour + 0.6 * random.rand(20, 24, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i}.png")
    return tmp_path / "pictures"


@pytest.fixture
def quick(tmp_path, pictures):
    return [
        *f"data.name=folder data.root={pictures} output={tmp_path / 'runs'}".split(),
        *("data.validation_share=0.3", "batch.size=12", "batch.per_class=3", "progress=false"),
        *("optimizer.steps=4", "evaluation.every=2", "hardware.accelerator=cpu"),
    ]


def script(*arguments, **options):
    command = [sys.executable, ROOT / "train_dml.py", *arguments]
    return subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **options)


def test_a_run_leaves_everything_behind(tmp_path, quick, capsys):
    protocols, export = f"evaluation.protocols=[{','.join(PROTOCOLS)}]", tmp_path / "out.npz"
    cli.main(["--config", str(DEMO), *quick, protocols, "--export", str(export)])
    report, folder = capsys.readouterr().out, tmp_path / "runs/digits-flow-1"
    for words in "inductive", "transductive", "leaks labels", "shuffled (control)", "1 alone":
        assert words in report
    kept = "best.pt config.yaml curves.png last.pt metrics.csv results.json tensorboard"
    assert sorted(path.name for path in folder.iterdir()) == kept.split()
    assert load(Config, folder / "config.yaml").batch.size == 12

    rows = list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))
    scores = {int(r["step"]): float(s) for r in rows if (s := r["validation inductive MAP@R"])}
    results = json.loads((folder / "results.json").read_text())
    assert (len(rows), list(scores)) == (4, [2, 4])
    assert results["step"] == max(reversed(scores), key=scores.get)
    assert torch.load(folder / "best.pt", weights_only=True)["format_version"] == 1
    assert run.evaluate(folder)["figures"] == results["figures"]
    assert np.load(export)["embeddings"].shape == (26, 64)
    assert np.load(export)["labels"][-1] == "class 11"

    before = (folder / "best.pt").read_bytes()
    cli.main(["--config", str(DEMO), *quick, "seed=1", "--variants", "flow,flow+loss"])
    assert (folder / "best.pt").read_bytes() == before
    assert (tmp_path / "runs/digits-flow-2/best.pt").exists()


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, quick):
    settings = ["--config", DEMO, *quick, "optimizer.steps=60", "optimizer.milestones=[40]"]
    settings += ["evaluation.every=7", "variant=flow+loss", "loss.name=ProxyAnchorLoss"]
    unbroken, killed = script(*settings, "name=unbroken"), script(*settings, "name=killed")
    whole, broken = (tmp_path / f"runs/{name}-flow+loss-1" for name in ("unbroken", "killed"))
    while not (broken / "last.pt").exists() and killed.poll() is None:
        time.sleep(0.01)
    killed.kill()
    killed.wait()
    assert checkpoints.read(broken / "last.pt")["global_step"] < 60
    assert script("--resume", broken, "data.workers=1").wait() == 0
    assert unbroken.wait() == 0
    for name in "last.pt", "best.pt":
        weights = [checkpoints.read(folder / name)["state_dict"] for folder in (whole, broken)]
        assert_close(*weights, rtol=0, atol=0)
    assert (whole / "metrics.csv").read_text() == (broken / "metrics.csv").read_text()


def test_figures_do_not_depend_on_the_order_or_batches_of_the_test_set():
    config = load(Config, DEMO, ["evaluation.protocols=[transductive]", "progress=false"])
    splits = datasets.load(config.data)
    network = learner.Learner(config, splits).network

    def figures(order, batch_size):
        images, labels, classes = splits.test
        split = datasets.Split([images[i] for i in order], labels[order], classes)
        config.evaluation.batch_size = batch_size
        tested = Images(split, network.backbone, config.data)
        embeddings = evaluation.embed(network, tested, config)
        further = dict(evaluation.further_protocols(network, tested, embeddings, config))
        return further | {"inductive": metrics.measure(embeddings, torch.from_numpy(split.labels))}

    by_class = figures(splits.test.labels.argsort(), 40)
    shuffled = figures(np.random.RandomState(0).permutation(len(splits.test.labels)), 7)
    for protocol in "inductive", "transductive":
        assert shuffled[protocol] == pytest.approx(by_class[protocol], abs=1e-4)


def gradients_of_one_step(rank, ranks, port, results):
    overrides = ["layer.across_ranks=true", "layer.after=backbone.layer2", "variant=flow+loss"]
    overrides += ["curvature.graph=layer", "model.freeze_batch_norm=true", "layer.k=5"]
    config = load(Config, DEMO, overrides)
    module = learner.Learner(config, datasets.load(config.data)).double()
    module.forward = module.objective
    if ranks > 1:
        torch.distributed.init_process_group(
            "gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=ranks
        )
    images, labels = next(iter(module.train_dataloader()))
    wrapped = torch.nn.parallel.DistributedDataParallel(module) if ranks > 1 else module
    wrapped(images.double(), labels).backward()
    torch.save(
        [p.grad for p in module.parameters() if p.requires_grad], results / f"{ranks}-{rank}"
    )
    if ranks > 1:
        torch.distributed.destroy_process_group()  # Otherwise its threads can abort the exit.


def test_two_processes_give_one_processs_gradients(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torch.multiprocessing.spawn(gradients_of_one_step, (2, port, tmp_path), nprocs=2)
    gradients_of_one_step(0, 1, None, tmp_path)
    alone = torch.load(tmp_path / "1-0")
    assert max(gradient.abs().max() for gradient in alone) > 1e-3
    for rank in (0, 1):
        assert_close(torch.load(tmp_path / f"2-{rank}"), alone, rtol=1e-5, atol=1e-7)


def test_the_script_on_two_devices(tmp_path, quick):
    process = script(
        "--config", DEMO, *quick, "hardware.devices=2", stdout=subprocess.PIPE, text=True
    )
    assert process.communicate()[0].count("flow: inductive") == 1
    assert process.returncode == 0
    (folder,) = (tmp_path / "runs").iterdir()
    reported = json.loads((folder / "results.json").read_text())["figures"]["inductive"]
    assert run.evaluate(folder)["figures"]["inductive"] == pytest.approx(reported)


def test_mixed_precision(quick, device):
    precision = "16-mixed" if device == "cuda" else "bf16-mixed"
    overrides = [f"hardware.accelerator={device}", f"hardware.precision={precision}"]
    # At 16 px a strided convolution gets a 1 × 1 input, for which torch's CPU kernel in bfloat16
    # leaves part of the weights' gradient uninitialised.
    overrides += ["data.image_size=32", "data.resize=32"]
    results = run.train(load(Config, DEMO, [*quick, *overrides, "variant=flow+loss"]))
    history = checkpoints.read(Path(results["checkpoint"]))["history"]
    assert all(0 < row["loss"] < 100 for row in history)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_each_shipped_config_takes_a_step(path):
    small = ["model.pretrained=false", "data.image_size=32", "data.resize=32", "data.workers=0"]
    config = load(Config, path, small)
    pixels = np.random.RandomState(0).randint(256, size=(60, 8, 8, 3), dtype=np.uint8)
    split = datasets.Split.of([(image, i % 12) for i, image in enumerate(pixels)])
    module = learner.Learner(config, datasets.Splits(split, split, split))
    optimizer = module.configure_optimizers()["optimizer"]
    module.objective(*next(iter(module.train_dataloader()))).backward()
    trained = [p for p in module.network.backbone.parameters() if p.requires_grad]
    before = parameters_to_vector(trained)
    optimizer.step()
    assert 0 < parameters_to_vector([p.grad.contiguous() for p in trained]).norm() < torch.inf
    assert not torch.equal(parameters_to_vector(trained), before)


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("data.root=/no/such/folder", "/no/such/folder"),
        ("layer.kk=3", "layer.kk"),
        ("layer.k=many", "layer.k"),
        ("layer.k=0", "k must be at least 1"),
        ("curvature.k=0", "k must be at least 1"),
        ("layer.after=backbone.layer9", "backbone.layer9"),
        ("model.frozen=[stem9]", "stem9"),
        ("model.backbone=resnet9000", "resnet9000"),
        ("loss.name=Triplets", "Triplets"),
        ("loss.options.margin=1", "margin"),
        ("variant=flowing", "flowing"),
        ("batch.size=60", "20 classes"),
        ("batch.per_class=5", "must divide"),
        ("seed", "key=value"),
    ],
)
def test_faults_stop_early_with_their_name(tmp_path, quick, capsys, override, named):
    with pytest.raises(SystemExit, match="1"):
        cli.main(["--config", str(DEMO), *quick, override])
    assert named in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


def test_a_corrupt_image_stops_the_run_before_it_starts(tmp_path, quick, pictures):
    victim = pictures / "class 09/cut.jpg"
    Image.fromarray(np.random.randint(256, size=(99, 99, 3), dtype=np.uint8)).save(victim)
    victim.write_bytes(victim.read_bytes()[:3000])
    with pytest.raises(UserError, match=r"class 09/cut\.jpg"):
        run.train(load(Config, DEMO, quick))
    assert not (tmp_path / "runs").exists()


def test_checkpoints_from_elsewhere_are_refused(tmp_path):
    for content, message in (
        ({"format_version": 99}, "newer"),
        ({}, "no checkpoint"),
        (Path(), "damaged"),
    ):
        torch.save(content, tmp_path / "file.pt")
        with pytest.raises(UserError, match=message):
            checkpoints.read(tmp_path / "file.pt")


def test_the_core_needs_no_extras():
    program = """
import sys
sys.modules.update(dict.fromkeys(["lightning", "timm", "sklearn", "faiss", "omegaconf"]))
import torch, rcf_torch as rcf
assert rcf.dgsl_rcf(torch.randn(900, 3), backend="native")[1].max() == 1
import rcf_torch.dml
"""
    failure = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[dml]"' in failure.stderr
