"""Checkpoints: written whole or not at all, and read without running any code in them."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from rcf_torch._runtime.errors import UserError, check
from rcf_torch.files.output import atomically

FORMAT_VERSION = 1


def read(path: Path) -> dict[str, Any]:
    check(path.is_file(), f"there is no checkpoint {path}")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, KeyError, pickle.UnpicklingError) as error:
        raise UserError(f"{path} is damaged, or is no checkpoint of train_dml.py") from error
    version = checkpoint.get("format_version") if isinstance(checkpoint, dict) else None
    check(version, f"{path} is no checkpoint of train_dml.py")
    check(version == FORMAT_VERSION, f"{path} has format {version}, which needs a newer rcf_torch")
    # Split by today's rule, a run from before this key could be tested on its training images.
    checkpoint["config"]["data"].setdefault("split_rule", "0.2.0")
    return checkpoint


class CheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        # Writing to the file itself, torch would report a full disk as an internal error.
        content = io.BytesIO()
        torch.save(checkpoint | {"format_version": FORMAT_VERSION}, content)
        with atomically(Path(path)) as partial:
            partial.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read(Path(path))
