"""A gallery as a NumPy archive: three arrays and a JSON header, with no pickled code."""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rcf_torch.diffusion import Nodes
from rcf_torch.files.output import atomically
from rcf_torch.retrieval.settings import Settings

FORMAT = 1
_KIND = "rcf_torch.Gallery"


def write(path: Path, settings: Settings, nodes: Nodes, coordinates: Tensor) -> None:
    header = {
        "kind": _KIND,
        "format": FORMAT,
        "is_cosine": nodes.is_cosine,
        "settings": dataclasses.asdict(settings),
    }
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(
            file,
            header=json.dumps(header),
            rows=nodes.rows.cpu().numpy(),
            node_of=nodes.node_of.cpu().numpy(),
            coordinates=coordinates.cpu().numpy(),
        )


def read(path: Path, device: torch.device | str) -> tuple[Settings, Nodes, Tensor]:
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                header = json.loads(str(archive["header"]))
                _check_header(header)
                arrays = [archive[name] for name in ("rows", "node_of", "coordinates")]
            rows, node_of, coordinates = (torch.from_numpy(array).to(device) for array in arrays)
            _check_arrays(rows, node_of, coordinates)
            nodes = Nodes(rows, node_of, header["is_cosine"])
            return Settings(**header["settings"]), nodes, coordinates
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"cannot read {path} as a gallery: {error}") from error


def _check_header(header: dict[str, object]) -> None:
    if header["kind"] != _KIND:
        raise ValueError(f"it holds a {header['kind']}")
    if header["format"] != FORMAT:
        raise ValueError(
            f"it has format {header['format']}, and this version reads {FORMAT}: upgrade rcf_torch"
        )


def _check_arrays(rows: Tensor, node_of: Tensor, coordinates: Tensor) -> None:
    has_shapes = (rows.ndim, node_of.ndim, coordinates.ndim) == (2, 1, 2)
    if not (has_shapes and node_of.unique().tolist() == list(range(len(rows)))):
        raise ValueError("its rows and their numbers do not agree")
    if len(coordinates) != len(rows) or not (rows.isfinite().all() & coordinates.isfinite().all()):
        raise ValueError("its rows need finite values and coordinates")
