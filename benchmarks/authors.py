"""The RCF authors' package (PyPI: ResistanceCurvature) as a rival."""

import importlib.util

import torch

IS_INSTALLED = importlib.util.find_spec("ResistanceCurvature") is not None
MISSING = "\nThe authors' package is missing: pip install '.[bench]'"


def flow(weight, n_iter, eta):
    from ResistanceCurvature import resistance_curvature as package

    package.print = lambda *_: None  # It prints every step's matrix, which must not count.
    peer = package.ResistanceCurvature(weight.device)
    return peer.cal_curvature_flow(weight, n_iter, eta, flow_norm=True, dtype=torch.float32)
