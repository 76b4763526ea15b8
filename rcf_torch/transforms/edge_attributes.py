"""Telling which attributes belong to the edges. PyG goes by length, which can agree by chance."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

# Words in a name that say what an attribute describes.
_OF_EDGES = {"edge", "edges"}
_OF_OTHER_THINGS = {"node", "nodes", "graph", "face", "faces", "index", "idx", "indices"}
_USUAL_EDGE_KEYS = {"weight", "e_id"}
_USUAL_OTHER_KEYS = {"x", "pos", "batch", "ptr", "n_id", "input_id"}


def edge_keys(data: Data, edges: int, named: Sequence[str] | None, weight: str | None) -> list[str]:
    """The attributes with an entry for each of the `edges` columns of ``edge_index``.

    Those with "edge" in their name count, and so does `weight`. Of the rest, those in `named` do,
    or if that is None, those that fit the edges and nothing else.
    """
    fitting = [key for key, _ in data if key != "edge_index" and _fits_edges(data, key, edges)]
    if isinstance(named, str):
        raise TypeError(f"edge_attrs must be a list of names, such as [{named!r}]")
    for key in named or ():
        if key not in fitting:
            raise ValueError(f"edge_attrs names {key!r}, but the data have no such edge attribute")

    def is_of_edges(key: str) -> bool:
        if key == weight or key in (named or ()):
            return True
        if _is_of_other_pairs(data, key):
            return False
        words = set(key.split("_"))
        if words & _OF_EDGES or key in _USUAL_EDGE_KEYS:
            return True
        if named is not None or words & _OF_OTHER_THINGS or key in _USUAL_OTHER_KEYS:
            return False
        if _could_be_of_nodes_or_graphs(data, edges):
            return False
        if key == "y":
            raise ValueError(
                f"y has {edges} entries, as many as there are edges. Pass edge_attrs=['y'] if it "
                "labels the edges, and edge_attrs=[] if it does not"
            )
        return True

    return list(filter(is_of_edges, fitting))


def select_entries(data: Data, key: str, kept: Tensor) -> object:
    """The attribute's entries at the positions `kept`."""
    value = data[key]
    if isinstance(value, Tensor):
        return value.index_select(data.__cat_dim__(key, value), kept.to(value.device))
    if isinstance(value, np.ndarray):
        return value.take(kept.tolist(), data.__cat_dim__(key, value))
    return [value[entry] for entry in kept.tolist()]


def _fits_edges(data: Data, key: str, edges: int) -> bool:
    value = data[key]
    if isinstance(value, (Tensor, np.ndarray)) and value.ndim:
        dim = data.__cat_dim__(key, value)
        entries = value.shape[dim] if isinstance(dim, int) else None
    else:
        entries = len(value) if isinstance(value, (list, tuple)) else None
    if entries != edges:
        return False
    # A batch knows how many entries each of its graphs brought.
    own, of_edges = _boundaries(data, key), _boundaries(data, "edge_index")
    return own is None or of_edges is None or torch.equal(own, of_edges)


def _could_be_of_nodes_or_graphs(data: Data, edges: int) -> bool:
    boundaries = _boundaries(data, "edge_index")
    if boundaries is None:
        return edges in (data.num_nodes, 1)
    return torch.equal(boundaries, data.ptr.cpu()) or bool((boundaries.diff() == 1).all())


def _boundaries(data: Data, key: str) -> Tensor | None:
    """Where each graph's entries begin and end in a batch. None for a single graph."""
    slices = getattr(data, "_slice_dict", {}).get(key)
    return slices.flatten().cpu() if isinstance(slices, Tensor) else None


def _is_of_other_pairs(data: Data, key: str) -> bool:
    """Whether `key` is or describes another list of pairs, as with ``edge_label_index``."""
    for other, value in data:
        stem, is_index, suffix = other.partition("_index")
        is_pairs = is_index and other != "edge_index" and getattr(value, "ndim", 0) == 2
        if is_pairs and f"{key}_".startswith(f"{stem}_") and key.endswith(suffix):
            return True
    return False
