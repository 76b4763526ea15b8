"""Launches every CUDA kernel in each kind of memory, for compute-sanitizer to watch."""

import torch

import rcf_torch as rcf

if __name__ == "__main__":
    for dtype in (torch.float32, torch.float64):
        for graphs, n in (2, 3), (140, 9), (1, 70), (1, 250), (1, 515):
            weight = torch.rand(graphs, n, n, dtype=dtype, device="cuda", requires_grad=True)
            symmetric = weight + weight.mT
            total = rcf.effective_resistance(symmetric, backend="native").sum()
            total = total + rcf.laplacian_solve(symmetric, rhs=weight[..., :5], ground=1).sum()
            total = total + rcf.total_resistance(symmetric).sum()
            total = total + rcf.coherence(symmetric).sum()
            if n < 512:
                total = total + rcf.resistance_flow(symmetric, rule="coherence").sum()
                total = total + rcf.GeometricFlowLayer(rule="coherence")(weight[0]).square().sum()
                total = total + rcf.resistance_flow(symmetric, n_iter=2).sum()
                total = total + rcf.curvature_loss(symmetric)
                total = total + sum(part.sum() for part in rcf.resistance_curvature(symmetric))
                total = total + rcf.GeometricFlowLayer(n_iter=1)(weight[0]).square().sum()
            total.backward()
            assert weight.grad.isfinite().all()
