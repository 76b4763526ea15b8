"""What the layer adds to a training step, and what evaluation costs at the size of SOP."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import timm
import torch
from timing import duration, header, main, once, peak_memory, race, row, with_backward

import rcf_torch as rcf


def layer(device):
    """The layer is timed alone, since it costs less than whole steps vary."""
    header("resnet18, batch 40, 224 px", "Activations", "Layer, forward and backward", "Of a step")
    model = timm.create_model("resnet18", num_classes=0).to(device)
    adam, images = torch.optim.Adam(model.parameters()), torch.randn(40, 3, 224, 224, device=device)

    def step():
        adam.zero_grad()
        model(images).square().mean().backward()
        adam.step()

    shapes = {"pooled features": (40, 512), "layer4": (40, 512, 7, 7), "layer3": (40, 256, 14, 14)}
    inputs = [torch.randn(shape, device=device) for shape in shapes.values()]
    whole, *times = race(step, *(with_backward(rcf.GeometricFlowLayer(), x) for x in inputs))
    for (name, shape), time in zip(shapes.items(), times, strict=True):
        row(f"after {name}", shape, duration(time), f"{time / whole:.2%} of {duration(whole)}")


def measure_evaluation(rival):
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator

    from rcf_torch.dml import metrics

    torch.manual_seed(0)
    labels = torch.arange(60_502) % 11_316
    x = torch.randn(11_316, 512)[labels].add_(torch.randn(60_502, 512), alpha=2)
    x /= x.norm(dim=1, keepdim=True)
    if rival == "AccuracyCalculator":
        names = ("precision_at_1", "mean_average_precision_at_r", "NMI")
        run = partial(AccuracyCalculator(names, k="max_bin_count").get_accuracy, x, labels)
    else:
        run = partial(metrics.measure, x, labels)
    return once(run), peak_memory()


def evaluation(_):
    header("60,502 × 512, 11,316 classes", "Retrieval and NMI", "Peak memory of the process")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for rival in ("rcf_torch", "AccuracyCalculator"):
            time, peak = pool.submit(measure_evaluation, rival).result()
            row(rival, duration(time), f"{peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main(__doc__, [layer, evaluation])
