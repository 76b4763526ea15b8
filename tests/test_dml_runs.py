"""Runs keep their work, take every setting or refuse it, and record what they did."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from test_dml_data import photos

from rcf_torch._runtime.errors import Notice, UserError
from rcf_torch.dml import checkpoints, cli, evaluation, learner, losses, run
from rcf_torch.dml.config import Config, Loss
from rcf_torch.files.output import atomically
from rcf_torch.training.config import load

TINY = [
    *("model.backbone=test_resnet", "model.pretrained=false", "model.embedding_size=8"),
    *("data.image_size=16", "data.workers=0", "hardware.accelerator=cpu"),
    *("optimizer.steps=2", "evaluation.every=2"),
]


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They would take most of the time."""
    monkeypatch.setattr("rcf_torch.training.runs.plot", lambda *_: None)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    photos(root, [f"{part}/{name}" for part in ("train", "valid") for name in "abc"])
    return root


@pytest.fixture
def folder(shop, tmp_path, capsys):
    """A finished run of two steps."""
    cli.main([f"data.root={shop}", f"output={tmp_path}", *TINY])
    return tmp_path / "photos-flow-1"


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit, match="1"):
        cli.main(list(map(str, arguments)))
    return capsys.readouterr().err


def test_a_folder_alone_trains_on_that_folder(folder, shop, capsys):
    results = results_of(folder)
    assert (results["data"], results["test images"]) == (str(shop), 24)
    assert "24 images of the same classes as in training" in capsys.readouterr().out
    assert load(Config, folder / "config.yaml").batch.size == 12
    defaults = load(Config, Path("photos"))
    assert (defaults.model.pretrained, defaults.data.image_size) == (True, None)


def test_a_log_gets_a_few_lines(folder, capsys):
    capsys.readouterr()
    cli.main(["--resume", str(folder), "optimizer.steps=12"])
    log = "".join(capsys.readouterr())
    assert "\r" not in log
    assert log.count("of 12, loss") == 4


def test_ties_go_to_the_later_step(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(learner.Learner, "_validate", lambda _: {learner._SCORE: 1.0})
    cli.main([f"data.root={shop}", f"output={tmp_path}", *TINY, "evaluation.every=1"])
    assert results_of(tmp_path / "photos-flow-1")["step"] == 2


@pytest.mark.parametrize("steps", [3, 6])
def test_divergence_keeps_the_checkpoints(folder, capsys, steps):
    before = files_of(folder)
    huge = "optimizer.head_rate=1e30", "optimizer.backbone_rate=1e30", f"optimizer.steps={steps}"
    assert "up to step 2 are kept" in refusal(capsys, "--resume", folder, *huge)
    before["results-step-2.json"] = before.pop("results.json")
    assert files_of(folder) == before


def test_a_loss_of_nan_stops_the_run(folder, monkeypatch):
    before = files_of(folder)["last.pt"]
    monkeypatch.setattr(learner.Learner, "objective", lambda *_: torch.tensor(torch.nan))
    with pytest.raises(UserError, match="the loss is not finite after step 2"):
        run.resume(folder, ["optimizer.steps=4"])
    assert files_of(folder)["last.pt"] == before


def test_new_rates_are_applied_and_recorded(folder):
    before = checkpoints.read(folder / "last.pt")["state_dict"]
    changes = ["optimizer.backbone_rate=0", "optimizer.milestones=[3]", "optimizer.steps=4"]
    run.resume(folder, changes)
    last = checkpoints.read(folder / "last.pt")
    for name, same in ("network.backbone.conv1.0.weight", True), ("network.head.1.weight", False):
        assert torch.equal(last["state_dict"][name], before[name]) == same
    rates = [group["lr"] for group in last["optimizer_states"][0]["param_groups"]]
    assert rates == pytest.approx([1e-5, 0])
    change = {"after step": 2, "key": "optimizer.backbone_rate", "from": 3e-5, "to": 0}
    assert change in results_of(folder)["changes"]
    assert load(Config, folder / "config.yaml").optimizer.steps == 4


def test_overrides_of_a_stored_run_that_would_do_nothing(folder, capsys):
    before = files_of(folder)
    for job, override, message in [
        ("--resume", "variant=plain", "variant cannot change"),
        ("--resume", "loss.options.alpha=1", "loss.options.alpha cannot change"),
        ("--resume", "output=elsewhere", "output cannot change"),
        ("--resume", "optimizer.head_rate=1", "raise optimizer.steps"),
        ("--resume", "optimizer.steps=1", "at step 2"),
        ("--evaluate", "variant=plain", "variant has no effect"),
        ("--evaluate", "layer.k=9", "layer.k has no effect"),
        ("--evaluate", "hardware.precision=bf16-mixed", "precision has no effect"),
        ("--evaluate", "evaluation.k=3", "lacks transductive"),
    ]:
        assert message in refusal(capsys, job, folder, override)
    assert files_of(folder) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config demo data.root=shop", "set data.name=folder"),
        ("data.root=007", "there is no folder 007"),
        ("variant=plain layer.k=5", "plain variant has no layer"),
        ("--variants plain,static layer.eta=1", "layer.eta would have no effect"),
        ("--variants plain variant=flow", "not both"),
        ("curvature.weight=1", "only the variant flow+loss"),
        ("model.weights=mine.pth", "model.pretrained=true"),
        ("optimizer.decay=0.5", "no optimizer.milestones"),
        ("optimizer.head_rate=-1", "must be at least 0"),
        ("data.image_size=64", "padded with black"),
        ("batch.size=8", "two classes in a batch"),
        ("loss.options.alpha=big", "does not work with loss.options"),
        ("loss.name=SupConLoss loss.options.distance=Cosine", "must name a class"),
        ("hardware.accelerator=abacus", "cannot run hardware.accelerator=abacus"),
        ("hardware.accelerator=gpu hardware.devices=40", "cannot run hardware.accelerator=gpu"),
        ("hardware.accelerator=cpu hardware.precision=16-mixed", "use bf16-mixed"),
    ],
)
def test_settings_that_cannot_take_effect(tmp_path, capsys, arguments, message):
    assert message in refusal(capsys, *arguments.split(), f"output={tmp_path}")
    assert not list(tmp_path.iterdir())


def test_a_loss_takes_a_distance_by_name():
    loss = losses.build(Loss("TripletMarginLoss", {"distance": "CosineSimilarity"}), 3, 8)
    assert type(loss.distance).__name__ == "CosineSimilarity"


def test_a_stored_run_knows_the_images_that_it_saw(folder, shop, tmp_path):
    mixed = shutil.copytree(shop, tmp_path / "mixed")
    (mixed / "train/a/0.png").rename(mixed / "valid/a/moved.png")
    with pytest.warns(Notice, match="moved.png"):
        results = run.evaluate(folder, [f"data.root={mixed}"])
    assert results["figures"]["inductive"] == results_of(folder)["figures"]["inductive"]
    with pytest.raises(UserError, match="not those that the run began with"):
        run.resume(folder, [f"data.root={mixed}"])


def test_figures_outlive_a_later_protocol(shop, tmp_path, capsys, monkeypatch):
    def fail(*_, **__):
        raise MemoryError("the factor does not fit")

    monkeypatch.setattr(evaluation, "smooth_embeddings", fail)
    arguments = f"data.root={shop}", f"output={tmp_path}", "evaluation.protocols=[transductive]"
    assert "the factor does not fit" in refusal(capsys, *arguments, *TINY)
    results = results_of(tmp_path / "photos-flow-1")
    assert (list(results["figures"]), results["complete"]) == (["inductive"], False)


def test_a_full_disk_is_named_and_costs_no_checkpoint(folder, capsys, monkeypatch):
    def fill(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = files_of(folder)
    monkeypatch.setattr(Path, "write_bytes", fill)
    message = refusal(capsys, "--resume", folder, "optimizer.steps=3")
    assert f"No space left on device: '{folder}" in message
    assert all(files_of(folder)[name] == before[name] for name in ("best.pt", "last.pt"))
    assert not list(folder.glob(".partial*"))


def test_what_a_killed_save_left_is_removed(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        (tmp_path / f".partial-{ended.pid}-last.pt").touch()
    with atomically(tmp_path / "last.pt") as partial:
        partial.touch()
    assert [path.name for path in tmp_path.iterdir()] == ["last.pt"]


def test_the_released_run_evaluates_and_resumes(data, tmp_path):
    for file in (data / "released/0.2.0").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    recorded, on_cpu = results_of(tmp_path), "hardware.accelerator=cpu"
    for results in run.evaluate(tmp_path, [on_cpu]), run.resume(tmp_path, [on_cpu]):
        assert (results["step"], results["tested on"]) == (40, "unseen classes")
        assert results["test images"] == recorded["test images"]
        expected = pytest.approx(recorded["figures"]["inductive"], abs=1e-4)
        assert results["figures"]["inductive"] == expected

    history = (tmp_path / "metrics.csv").read_text()
    assert run.resume(tmp_path, [on_cpu, "optimizer.steps=45"])["step"] == 45
    assert (tmp_path / "metrics.csv").read_text().startswith(history)
    assert len(checkpoints.read(tmp_path / "last.pt")["history"]) == 45
