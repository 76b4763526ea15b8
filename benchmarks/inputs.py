"""Points and graphs for the benchmarks. Real data come from the folder that RCF_DATA names."""

import gzip
import os
import sys
from pathlib import Path

import networkx
import numpy as np
import torch
from sklearn.datasets import make_swiss_roll

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import real_graphs


def data():
    if "RCF_DATA" not in os.environ:
        sys.exit("This table needs real data: set RCF_DATA to its folder.")
    return Path(os.environ["RCF_DATA"])


def listed(graph):
    """A networkx graph as an edge_index that has each edge once."""
    return torch.tensor(list(networkx.convert_node_labels_to_integers(graph).edges)).T


def real_graph(name):
    return real_graphs.load(data(), name)


def swiss_roll(n):
    return torch.from_numpy(make_swiss_roll(n, noise=0.1, random_state=0)[0]).float()


def mnist():
    pixels = gzip.decompress((data() / "vectors/t10k-images-idx3-ubyte.gz").read_bytes())
    return torch.from_numpy(np.frombuffer(pixels, np.uint8, offset=16) / 255).float().view(-1, 784)


def news():
    return torch.from_numpy(np.load(data() / "vectors/20news10.npz")["X"])


def small_graphs(count, k=3):
    """Nearest-neighbour graphs of 20 to 40 nodes in one edge_index, as in a PyG batch."""
    import rcf_torch as rcf

    batch = torch.repeat_interleave(torch.randint(20, 41, (count,)))
    return rcf.knn_graph(torch.randn(len(batch), 3), k, batch=batch)
