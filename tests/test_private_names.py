"""Private names of torch stay in one file, so that a new release of torch can break only that."""

import ast
from pathlib import Path

import pytest
import torch
from torch import nn

import rcf_torch
from rcf_torch._runtime import torch_private

PACKAGE = Path(rcf_torch.__file__).parent
# Private attributes of torch's objects. Any variable may hold one of these, so they go by name.
ATTRIBUTES = {*dir(nn.Module()), *dir(torch.Tensor), "_orig_mod", "_sequence_nr"}
PREFIXES = "_dynamo", "_torchdynamo", "_saved_", "_raw_saved_"


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def imported_from_torch(tree):
    """Pairs of a local name and the dotted path that it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
                if path.split(".")[0] == "torch":
                    yield alias.asname or alias.name.split(".")[0], path


def private_torch_names(source):
    tree = ast.parse(source)
    imports = list(imported_from_torch(tree))
    roots = {local for local, _ in imports}
    found = {part for _, path in imports for part in path.split(".")}
    anywhere = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            is_from_torch = ast.unparse(node).split(".")[0] in roots
            (found if is_from_torch else anywhere).add(node.attr)
        elif isinstance(node, ast.FunctionDef) and [a.arg for a in node.args.args[:1]] == ["self"]:
            anywhere.add(node.name)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            anywhere.add(node.value)
    found |= {name for name in anywhere if name in ATTRIBUTES or name.startswith(PREFIXES)}
    return set(filter(is_private, found))


def test_only_one_file_uses_private_names_of_torch():
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.with_name("rcf_command").rglob("*.py")]
    found = {path: private_torch_names(path.read_text(encoding="utf-8")) for path in files}
    assert "_C" in found.pop(Path(torch_private.__file__))
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("import torch; torch._C._is_tracing()", {"_C", "_is_tracing"}),
        ("import torch._dynamo.config", {"_dynamo"}),
        ("from torch.utils import _pytree as trees", {"_pytree"}),
        ("from torch import nn as layers; layers.modules.batchnorm._BatchNorm", {"_BatchNorm"}),
        ("model._forward_hooks, weight._version", {"_forward_hooks", "_version"}),
        ("getattr(model, '_orig_mod')", {"_orig_mod"}),
        ("def _load_from_state_dict(self): ...", {"_load_from_state_dict"}),
        ("import torch; torch.__version__, pair._replace(), self._own", set()),
    ],
)
def test_private_names_are_found_however_they_are_reached(source, names):
    assert private_torch_names(source) == names
