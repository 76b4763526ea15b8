"""Joining the patches of a graph into clusters, pair by pair."""

import numpy as np
from sklearn.metrics import pairwise_distances

from rcf_torch.manifold.diffusing import group_means, membership
from rcf_torch.manifold.sample_graphs import SampleGraph

_LEAST_VOLUME = 1e-100  # for a patch without edges


def merged(patch: np.ndarray, graph: SampleGraph, clusters: int) -> np.ndarray:
    """Each node's cluster, named by one of its patches."""
    groups = _Groups(patch, graph)
    for _ in range(len(groups.size) - clusters):
        if groups.linkage.any():
            groups.join(*divmod(int(groups.linkage.argmax()), len(groups.size)))
        else:
            groups.join(*groups.nearest_pair())
    return groups.of_patch[patch]


class _Groups:
    """At first each patch is a group. One that is gone has no edges and an infinite size."""

    def __init__(self, patch: np.ndarray, graph: SampleGraph) -> None:
        self.size = np.bincount(patch).astype(float)
        self.of_patch, members = np.arange(len(self.size)), membership(patch, len(self.size))
        # The weights from before the flow, which leaves too little of each cut to compare them by.
        self._cut = (members.T @ graph.weights @ members).toarray()
        self._volume = self._cut.sum(1).clip(min=_LEAST_VOLUME)
        np.fill_diagonal(self._cut, 0)
        self.linkage = _linkage(self._cut, self._volume[:, None], self._volume)
        points = graph.points
        self._gaps = None if points is None else pairwise_distances(group_means(points, patch))

    def nearest_pair(self) -> tuple[int, int]:
        """The groups with the nearest patches, or without points the two smallest."""
        group = self.of_patch
        gaps = self.size[group, None] + self.size[group] if self._gaps is None else self._gaps
        are_apart = group[:, None] != group
        first, second = divmod(np.where(are_apart, gaps, np.inf).argmin(), len(group))
        return group[first], group[second]

    def join(self, kept: int, gone: int) -> None:
        self.of_patch[self.of_patch == gone] = kept
        self._volume[kept] += self._volume[gone]
        self.size[kept], self.size[gone] = self.size[kept] + self.size[gone], np.inf
        cut = self._cut[kept] + self._cut[gone]
        cut[[kept, gone]] = 0
        linkage = _linkage(cut, self._volume[kept], self._volume)
        for matrix, joint in (self._cut, cut), (self.linkage, linkage):
            matrix[kept] = matrix[:, kept] = joint
            matrix[gone] = matrix[:, gone] = 0


def _linkage(cut: np.ndarray, volume: np.ndarray, other_volume: np.ndarray) -> np.ndarray:
    """With a power of 1 it is the normalised cut, under which small twigs stay as clusters."""
    return cut * (1 / volume + 1 / other_volume) ** 1.5
