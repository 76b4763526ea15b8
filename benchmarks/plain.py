"""The RCF paper's method in plain PyTorch: a Cholesky inverse of L + εI, and autograd.

It takes the same flow step as rcf_torch, and saves the cost of handling components and bad input.
"""

import torch

EPSILON = 1e-3


def resistance(weight):
    inverse = torch.cholesky_inverse(
        torch.linalg.cholesky(torch.diag_embed(weight.sum(-1) + EPSILON) - weight)
    )
    diagonal = inverse.diagonal(0, -2, -1)
    return diagonal[..., None] + diagonal[..., None, :] - 2 * inverse


def _geometry(weight):
    r = resistance(weight)
    node = 1 - (weight * r).sum(-1) / 2
    r = torch.where(weight > 0, r, torch.inf)
    return r, 2 * (node[..., None] + node[..., None, :]) / r


def curvature(weight):
    return _geometry(weight)[1]


def flow(weight, n_iter, eta):
    edges = weight.count_nonzero()
    for _ in range(n_iter):
        r, kappa = _geometry(weight)
        scale = torch.maximum(2 / r.min(), kappa.abs().max())
        weight = weight * torch.exp((kappa - kappa.sum() / edges) * (eta / scale))
    return weight


def coherence_flow(weight, n_iter=3, leak=0.03):
    is_edge = weight > 0
    for _ in range(n_iter):
        system = torch.diag_embed((1 + leak) * weight.sum(-1)) - weight
        green = torch.cholesky_inverse(torch.linalg.cholesky(system))
        scale = green.diagonal().rsqrt()
        score = torch.where(is_edge, green * scale[:, None] * scale, 1).log()
        weight = weight * torch.exp(score - score.sum() / is_edge.sum())
    return weight


def loss(weight):
    relative, edges = curvature(weight) / weight.sum(-1).mean(), weight.count_nonzero()
    return relative.square().sum() / edges - (relative.sum() / edges).square()


def knn(x, k):
    gram = x @ x.T
    distance = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    nearest, index = distance.topk(k + 1, largest=False)
    sigma = nearest[:, 1:].mean(-1).sqrt()
    chosen = torch.zeros_like(distance, dtype=torch.bool).scatter_(1, index[:, 1:], True)
    return torch.exp(-distance / (sigma[:, None] * sigma)) * (chosen | chosen.T)


def layer(x, k=20, n_iter=3, eta=0.8, lam=0.1):
    weight = flow(knn(x, k), n_iter, eta)
    weight = weight * (lam / weight.max())
    return (x + weight @ x) / (1 + weight.sum(-1, keepdim=True))
