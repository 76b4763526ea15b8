"""Models with an inserted layer, and references for them."""

import copy

import torch

import rcf_torch as rcf

OPTIONS = {"k": 3, "lam": 1.0}


def mix(x, mask=None):
    return rcf.GeometricFlowLayer(**OPTIONS)(x, mask)


def inserted(plain, after, **options):
    return rcf.insert_flow_layer(copy.deepcopy(plain), after, **OPTIONS, **options)


def hooked(plain, after, function=mix):
    """The reference: a copy that always applies `function` to that submodule's output."""
    model = copy.deepcopy(plain)
    model.get_submodule(after).register_forward_hook(lambda _, __, output: function(output))
    return model


def layer_of(model):
    (layer,) = rcf.flow_layers(model).values()
    return layer


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
