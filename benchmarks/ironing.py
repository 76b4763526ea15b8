"""Table 1 of "Ironing the Graphs": 20 steps of Ricci flow on 10,000 nodes, and a spectral rival."""

import math

import networkx
import scipy.sparse.linalg
import torch
from inputs import listed
from timing import header, main, row

import rcf_torch as rcf

N = 10_000
SPECTRAL_DIMENSIONS = 8  # The paper does not give its own.


def cylinder():
    angle, height = 2 * math.pi * torch.rand(2, N)
    edge_index, _ = rcf.knn_graph(torch.stack([angle.cos(), angle.sin(), height], 1), 5)
    return networkx.Graph(edge_index.T.tolist())


def three_blocks():
    chances = [[0.01 if a == b else 0.003 for b in range(3)] for a in range(3)]
    return networkx.stochastic_block_model([3333, 3333, 3334], chances, seed=0)


CASES = {  # The published mean curvature, its deviation, and the deviation of the lengths.
    "Random 3-regular": (lambda: networkx.random_regular_graph(3, N, 0), "-0.682 (0.007); 0.0075"),
    "Erdős-Rényi": (lambda: networkx.gnm_random_graph(N, 93_919, 0), "-1.38 (0.017); 0.082"),
    "Random geometric": (
        lambda: networkx.random_geometric_graph(N, 0.02, seed=0),
        "-0.08 (0.007); 1.28",
    ),
    "5-NN on a cylinder": (cylinder, "-0.172 (0.018); 1.53"),
    "Three blocks": (three_blocks, "-1.43 (0.042); 0.43"),
}


def spectral_lengths(edge_index):
    """The edges' lengths in the Laplacian eigenmap of a connected graph."""
    scale = edge_index.flatten().bincount().double().rsqrt()
    half = scipy.sparse.coo_array(
        (scale[edge_index].prod(0), edge_index.numpy()), (len(scale),) * 2
    )
    _, vectors = scipy.sparse.linalg.eigsh(
        half + half.T, SPECTRAL_DIMENSIONS + 1, which="LA", ncv=60, tol=1e-8, v0=scale.numpy()
    )
    points = torch.from_numpy(vectors[:, :-1]) * scale[:, None]
    length = (points[edge_index[0]] - points[edge_index[1]]).norm(dim=1)
    return (length / length.mean()).clamp(min=1e-6)  # Twin nodes coincide.


def table(_):
    columns = "Curvature (deviation); deviation of lengths", "Published", "Weighted by length"
    header("Largest component of", *columns, "Deviation with spectral lengths")
    for name, (make, published) in CASES.items():
        graph = make()
        graph = graph.subgraph(max(networkx.connected_components(graph), key=len))
        edge_index = listed(graph).unique(return_inverse=True)[1]
        length, curvature, _, history, _ = rcf.ricci_flow(edge_index, max_iter=20, tol=0)
        ours = f"{curvature.mean():.3f} ({curvature.std():.3f}); {length.std():.3f}"
        weighted = f"{history.weighted_mean[-1]:.3f} ({history.deviation[-1]:.3f})"
        spectral = rcf.lly_curvature(edge_index, spectral_lengths(edge_index))
        row(name, ours, published, weighted, f"{spectral.std():.2f}")


if __name__ == "__main__":
    main(__doc__, [table])
