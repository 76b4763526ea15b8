"""Search that follows the shape of the data: build once, then ask with new queries."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rcf_torch._runtime import memory, precision
from rcf_torch._runtime.progress import shown
from rcf_torch.diffusion import Diffusion, NodeMetric, Nodes
from rcf_torch.engines.points.search import Method
from rcf_torch.graph import checks
from rcf_torch.retrieval import gallery_file
from rcf_torch.retrieval.settings import Settings
from rcf_torch.retrieval.walk_index import WalkIndex

_ROWS_OF_LONG_WORK = 30_000


class Gallery:
    """Embeddings ``(n, d)`` to search by diffusion along their neighbour graph, after the flow.

    Two rows are similar if walks from them spread over the same part of the graph. A query starts
    its walk at its nearest rows. Its result depends neither on the other queries nor on the order
    of the rows. No labels are used, and nothing is differentiable.

    Args:
        embeddings: A tensor on any device, or a NumPy array.
        k: Neighbours per row; fewer where there are no more. Copies of a row count once.
        n_iter: Steps of the coherence flow. 0 is the static graph.
        leak: That of `coherence`.
        alpha: A walk lasts about ``1 / (1 - alpha)`` steps.
        dimensions: The numbers that describe a row's walk.
        metric: ``"auto"`` is ``"euclidean"`` up to 8 columns, and ``"cosine"`` beyond.
        method: The neighbour search of `knn_graph`. With ``"faiss-approximate"`` the time to build
            grows nearly linearly with n, and otherwise with its square.
        seed: Fixes the random vectors of the sketches.
        progress: Whether building shows a bar. By default it does from 30,000 rows.

    >>> embeddings = torch.randn(500, 32)
    >>> scores, index = Gallery(embeddings).search(embeddings[7:9], top=5)
    >>> index[:, 0]
    tensor([7, 8])
    """

    def __init__(
        self,
        embeddings: Tensor | ArrayLike,
        k: int = 15,
        *,
        n_iter: int = 3,
        leak: float = 0.01,
        alpha: float = 0.99,
        dimensions: int = 256,
        metric: NodeMetric = "auto",
        method: Method = "auto",
        seed: int = 0,
        progress: bool | None = None,
    ) -> None:
        self.settings = Settings(k, n_iter, leak, alpha, dimensions, method, seed)
        self._build(Nodes.of(_as_tensor(embeddings), metric), progress)

    def __len__(self) -> int:
        return len(self._index.nodes.node_of)

    def __repr__(self) -> str:
        return f"Gallery({len(self)} rows of width {self._index.nodes.rows.shape[1]})"

    def search(self, queries: Tensor | ArrayLike, top: int = 10) -> tuple[Any, Any]:
        """The scores and the row numbers ``(m, top)`` of the best rows for each query ``(m, d)``.

        The query's nearest row stays first, with a score of 1, so that its best match is never
        lost. The others follow by falling score, and copies by their number. A gallery of fewer
        than ``top`` rows returns them all. Results are tensors on the queries' device, or arrays
        for arrays.
        """
        checks.count("top", top, least=1)
        rows, top = _as_tensor(queries), min(top, len(self))
        checks.points("queries", rows)
        memory.check_like(rows, 12 * len(rows) * top, f"{top:,} results for {len(rows):,} queries")
        scores, index = self._index.search(rows, top)
        return _like(queries, scores), _like(queries, index)

    def vectors(self, queries: Tensor | ArrayLike | None = None) -> Any:
        """Float32 vectors for faiss or another index: of the rows, or else of these queries.

        By Euclidean distance they rank as `search` does, except that the nearest row need not come
        first. Under the cosine metric they have length 1, so inner products do too. Those of the
        rows are a tensor on the gallery's device.
        """
        if queries is None:
            return self._index.vectors[self._index.nodes.node_of]
        return _like(queries, self._index.locate(_as_tensor(queries))[0])

    def add(self, embeddings: Tensor | ArrayLike, *, progress: bool | None = None) -> None:
        """Append rows. The gallery is built again, as if it had had them from the start.

        So add many at a time, and export `vectors` anew. If it fails, the gallery is unchanged.
        """
        self._build(self._index.nodes.extended(_as_tensor(embeddings)), progress)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NumPy archive under exactly this name, whole or not at all."""
        gallery_file.write(Path(path), self.settings, self._index.nodes, self._index.coordinates)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: torch.device | str = "cpu") -> Self:
        """A saved gallery, ready to search. No code in the file is run."""
        gallery = cls.__new__(cls)
        gallery.settings, nodes, coordinates = gallery_file.read(Path(path), device)
        gallery._index = WalkIndex(nodes, coordinates, gallery.settings)
        return gallery

    def _build(self, nodes: Nodes, progress: bool | None) -> None:
        settings = self.settings
        is_shown = len(nodes) >= _ROWS_OF_LONG_WORK if progress is None else progress
        calls = 1 + settings.n_iter + 2  # The neighbours, the flow, and two diffusions
        with shown(is_shown, "Gallery", calls), precision.without_autocast(nodes.rows):
            diffusion = Diffusion(
                *nodes.neighbour_graph(settings.k, settings.sharpness, settings.method),
                len(nodes),
                n_iter=settings.n_iter,
                leak=settings.leak,
                seed=settings.seed,
            )
            coordinates = diffusion.coordinates(settings.dimensions, settings.alpha)
        self._index = WalkIndex(nodes, coordinates, settings)


def _as_tensor(x: Tensor | ArrayLike) -> Tensor:
    if isinstance(x, Tensor):
        return x
    array = np.asarray(x)
    if array.dtype.kind not in "buif":
        kind = f"{type(x).__name__} of {array.dtype}"
        raise TypeError(f"expected a tensor or a dense array of numbers, not {kind}")
    dtype = np.float64 if array.itemsize > 4 else np.float32
    return torch.from_numpy(np.array(array, dtype, order="C"))


def _like(given: Tensor | ArrayLike, result: Tensor) -> Any:
    return result.to(given.device) if isinstance(given, Tensor) else result.cpu().numpy()
