"""Which settings take effect in a new run, a resumed one and an evaluation. Others are refused."""

from collections.abc import Iterable, Mapping
from typing import Any

from rcf_torch._runtime.errors import check
from rcf_torch.dml.config import Config
from rcf_torch.training.config import differences, is_among, keys_of, load, refuse_unused

# These change how a run is tested or where it runs, and not what it learns.
_FOR_TESTING = (
    *("progress", "data.root", "data.workers", "hardware.accelerator"),
    *("evaluation.protocols", "evaluation.untrained", "evaluation.batch_size"),
    *("evaluation.k", "evaluation.lam"),
)
_FOR_FURTHER_STEPS = "optimizer", "hardware", "evaluation.every"
_OF_A_FLOW = "rule", "n_iter", "eta", "leak"


def unused(config: Config) -> dict[str, str]:
    """The keys and sections that have no effect on a run of `config`, each with the reason."""
    reasons = {}

    def add(reason: str, *keys: str) -> None:
        reasons.update(dict.fromkeys(keys, reason))

    variant, protocols = config.variant, config.evaluation.protocols
    if config.data.name == "digits" and config.data.root:
        add("data.name is digits; set data.name=folder to read it", "data.root")
    for name, flow in ("layer", config.layer), ("curvature", config.curvature):
        if flow.n_iter == 0:
            add(f"{name}.n_iter is 0", f"{name}.rule", f"{name}.eta", f"{name}.leak")
        elif flow.rule != "coherence":
            add(f"it goes with {name}.rule=coherence", f"{name}.leak")
    if variant == "plain" and "batch-mixing" not in protocols:
        add("the plain variant has no layer", "layer")
        if config.batch.plain_size:
            add("the plain variant takes batch.plain_size", "batch.size")
    if variant == "plain" and config.batch.plain_per_class:
        add("the plain variant takes batch.plain_per_class", "batch.per_class")
    if variant != "plain":
        add("only the plain variant takes it", "batch.plain_size", "batch.plain_per_class")
    if variant == "static":
        add("the static variant has no flow", *(f"layer.{key}" for key in _OF_A_FLOW))
    if variant != "flow+loss":
        add("only the variant flow+loss has a curvature loss", "curvature")
    elif config.curvature.graph == "layer":
        add("curvature.graph is layer", "curvature.k", *(f"curvature.{key}" for key in _OF_A_FLOW))
    if not config.optimizer.milestones:
        add("there are no optimizer.milestones", "optimizer.decay")
    if "transductive" not in protocols:
        add("evaluation.protocols lacks transductive", "evaluation.k", "evaluation.lam")
    return reasons


def check_new_run(config: Config) -> None:
    """Refuse settings that contradict each other, also where a file holds them."""
    data, model = config.data, config.model
    check(
        data.name != "digits" or not data.root,
        f"data.name is digits, so {data.root} would not be read: set data.name=folder, or leave "
        "out --config to train with the defaults for photos",
    )
    check(
        model.pretrained or not model.weights,
        "model.weights would not be read: set model.pretrained=true",
    )
    _check_crop(config)


def for_resuming(stored: Mapping[str, Any], overrides: Iterable[str], step: int) -> Config:
    """The configuration with which a run goes on from `step`."""
    config, changed = _overridden(stored, overrides)
    steps = config.optimizer.steps
    check(steps >= step, f"the run is at step {step}, so optimizer.steps cannot be {steps}")
    for key in changed:
        check(
            is_among(key, _FOR_TESTING + _FOR_FURTHER_STEPS),
            f"{key} cannot change when a run is resumed: start a new run with "
            f"--config RUN/config.yaml and the new {key}",
        )
        check(
            steps > step or key == "optimizer.steps" or is_among(key, _FOR_TESTING),
            f"{key} would have no effect, since all {steps} steps are done: raise optimizer.steps",
        )
    return config


def for_evaluating(stored: Mapping[str, Any], overrides: Iterable[str]) -> Config:
    """The configuration with which a checkpoint is tested."""
    config, changed = _overridden(stored, overrides)
    effective = [*_FOR_TESTING, "data.name", "data.split_rule", "data.image_size", "data.resize"]
    if "batch-mixing" in config.evaluation.protocols:
        effective += ["layer", "batch.size"]
    if config.evaluation.untrained and config.model.pretrained:
        effective += ["model.weights"]
    for key in changed:
        check(is_among(key, effective), f"{key} has no effect on this evaluation: leave it out")
    if {"data.image_size", "data.resize"} & set(changed):
        _check_crop(config)
    return config


def _overridden(stored: Mapping[str, Any], overrides: Iterable[str]) -> tuple[Config, list[str]]:
    overrides = list(overrides)
    config = load(Config, stored, overrides)
    changed = list(differences(load(Config, stored), config))
    refuse_unused([key for key in keys_of(overrides) if key in changed], [unused(config)])
    return config, changed


def _check_crop(config: Config) -> None:
    size, resize = config.data.image_size, config.data.resize
    check(
        not (size and resize and resize < size),
        f"data.resize, {resize}, is below data.image_size, {size}, so test images would be padded "
        "with black: raise data.resize, or set it to null",
    )
