"""A GCN on Cora's public split, with and without each transform.

python examples/cora_gcn.py cora.npz [SEEDS [EPOCHS]], where the file holds X, y, edges, train_idx,
val_idx and test_idx. The data are Sen et al.'s (2008), as split by Yang et al. (2016).
"""

import sys

import numpy as np
import torch
from torch.nn.functional import cross_entropy, dropout, normalize
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import Compose, ToUndirected

from rcf_torch import transforms

path, *counts = sys.argv[1:]
seeds, epochs = [*map(int, counts), *(10, 200)[len(counts) :]]
arrays = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
labels, train, validation, test = (
    arrays[k].long() for k in ("y", "train_idx", "val_idx", "test_idx")
)
edge_index = arrays["edges"].long().T
cora = ToUndirected()(Data(normalize(arrays["X"].float(), p=1), edge_index))

TRANSFORMS = {
    "none": Compose([]),
    "AddResistanceCurvature": transforms.AddResistanceCurvature(),
    "AddRicciCurvature": transforms.AddRicciCurvature(),
    "ReweightByResistanceFlow": transforms.ReweightByResistanceFlow(),
    "ReweightByRicciFlow": transforms.ReweightByRicciFlow(),
    "SparsifyByResistance": transforms.SparsifyByResistance(edges_per_node=2),
}


def accuracy(transform, seed):
    """The test accuracy at the epoch with the best validation accuracy."""
    torch.manual_seed(seed)
    data = transform(cora)
    first, second = GCNConv(data.num_features, 16, cached=True), GCNConv(16, 7, cached=True)
    optimizer = torch.optim.Adam(
        [*first.parameters(), *second.parameters()], 0.01, weight_decay=5e-4
    )
    x, graph, scores = data.x.to_sparse(), (data.edge_index, data.edge_weight), []
    for _ in range(epochs):
        hidden = first(x, *graph).relu()
        with torch.no_grad():
            correct = (second(hidden, *graph).argmax(1) == labels).double()
        scores.append((correct[validation].mean(), correct[test].mean()))
        optimizer.zero_grad()
        cross_entropy(second(dropout(hidden), *graph)[train], labels[train]).backward()
        optimizer.step()
    return 100 * float(max(scores, key=lambda pair: pair[0])[1])


found = {name: np.array([accuracy(t, s) for s in range(seeds)]) for name, t in TRANSFORMS.items()}
for name, own in found.items():
    gain = own - found["none"]
    print(f"{name:25} {own.mean():.1f} ± {own.std(ddof=1):.1f}", end="   ")
    print(f"gain {gain.mean():+.1f} ± {gain.std(ddof=1):.1f}")
