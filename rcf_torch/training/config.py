"""Layered YAML configuration, checked against a dataclass."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rcf_torch.errors import UserError

Config = TypeVar("Config")

# A wheel holds the configs inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[1]
_SHIPPED = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"


def load(
    schema: type[Config], source: Path | Mapping[str, Any], overrides: Iterable[str] = ()
) -> Config:
    """Merge `source` onto the defaults, then `overrides` such as ``layer.k=10``.

    A file may name others under ``base``, relative to itself, which are merged first. A name
    such as ``gsl/wine`` stands for one of the configs that come with the package.
    """
    overrides = list(overrides)
    if isinstance(source, Path) and not source.suffix and not source.is_file():
        source = _SHIPPED / f"{source}.yaml"
    if bad := [text for text in overrides if "=" not in text]:
        raise UserError(f"an override looks like key=value, not {bad[0]!r}")
    try:
        layers = _layers(source, ()) if isinstance(source, Path) else [dict(source)]
        merged = OmegaConf.merge(
            OmegaConf.structured(schema), *layers, OmegaConf.from_dotlist(overrides)
        )
        return cast(Config, OmegaConf.to_object(merged))
    except OmegaConfBaseException as error:
        raise UserError(f"config key {error.full_key}: {str(error).splitlines()[0]}") from error
    except yaml.YAMLError as error:
        raise UserError(f"the config is not valid YAML: {error}") from error


def _layers(path: Path, children: tuple[Path, ...]) -> list[Any]:
    if not path.is_file():
        raise UserError(f"there is no config file {path}")
    if path.resolve() in children:
        raise UserError(f"{path} is its own base")
    layer = OmegaConf.load(path)
    if not isinstance(layer, DictConfig):
        raise UserError(f"{path} must hold keys and values")
    bases = layer.pop("base", [])
    names = [bases] if isinstance(bases, str) else bases
    lineage = (*children, path.resolve())
    return [part for name in names for part in _layers(path.parent / name, lineage)] + [layer]


def as_yaml(config: Any) -> str:
    return OmegaConf.to_yaml(OmegaConf.structured(config))
