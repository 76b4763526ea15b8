"""The real graphs in RCF_DATA, each as a simple undirected edge_index that lists an edge once."""

import gzip

import networkx
import numpy as np
import scipy.io
import torch

SIZES = {  # nodes, edges
    "euroroad_edges.csv": (1174, 1417),
    "as-22july06.gml.gz": (22963, 48436),
    "as-topology.edges.gz": (34761, 107720),
    "out.opsahl-powergrid": (4941, 6594),
    "out.foodweb-baydry": (128, 2106),
    "wiki-Vote.txt.gz": (7115, 100762),
    "ca-GrQc.txt.gz": (5242, 14484),
    "football.gml": (115, 613),
    "polbooks.gml": (105, 441),
    "polbooks.mtx": (105, 441),
    "netscience.mtx": (1589, 2742),
}


def read_gml(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        # Some of these files list an edge twice.
        return networkx.parse_gml(file.read().replace("directed 0", "multigraph 1"), label="id")


def load(data, name):
    path = data / "graphs" / name
    if ".gml" in name:
        pairs = np.array(list(read_gml(path).edges()))
    elif name.endswith(".mtx"):
        pairs = np.stack(scipy.io.mmread(path, spmatrix=False).nonzero(), 1)
    else:
        csv = {"delimiter": ",", "skiprows": 1} if name.endswith(".csv") else {}
        pairs = np.loadtxt(path, int, comments=("#", "%"), usecols=(0, 1), **csv)
    if not name.endswith(".mtx"):
        pairs = np.unique(pairs, return_inverse=True)[1].reshape(-1, 2)
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], 1), axis=0)
    return torch.from_numpy(pairs.T.copy()).long()
