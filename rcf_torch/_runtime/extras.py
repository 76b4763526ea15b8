"""Optional dependencies."""

import importlib.util


def require(extra: str, *modules: str) -> None:
    """Raise an ImportError that names the extra to install, unless all `modules` are there."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise ImportError(
            f"this part of rcf_torch needs {', '.join(missing)}: "
            f'run pip install ".[{extra}]" in a checkout of rcf_torch'
        )
