"""Layered YAML configuration, checked against a dataclass."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rcf_torch._runtime.errors import UserError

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
    if isinstance(source, Path) and not source.suffix and not source.is_file():
        source = _SHIPPED / f"{source}.yaml"
    try:
        layers = _layers(source, ()) if isinstance(source, Path) else [dict(source)]
        last = _parsed(_keeping_text(schema, override) for override in overrides)
        merged = OmegaConf.merge(OmegaConf.structured(schema), *layers, last)
        return cast(Config, OmegaConf.to_object(merged))
    except OmegaConfBaseException as error:
        raise UserError(f"config key {error.full_key}: {str(error).splitlines()[0]}") from error
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise UserError(f"the config is not valid YAML in UTF-8: {error}") from error


def keys_of(overrides: Iterable[str]) -> list[str]:
    """The dotted keys that overrides set: ``layer.k`` for ``layer.k=1`` and ``layer={k: 1}``."""
    return list(_flattened(OmegaConf.to_container(_parsed(overrides))))


def differences(old: Any, new: Any) -> dict[str, tuple[Any, Any]]:
    """The dotted keys in which two configurations differ, with both values."""
    before, after = (_flattened(dataclasses.asdict(config)) for config in (old, new))
    pairs = {key: (before.get(key), after.get(key)) for key in before | after}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def is_among(key: str, keys_and_sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{other}.") for other in keys_and_sections)


def refuse_unused(keys: Iterable[str], unused_by_run: Sequence[Mapping[str, str]]) -> None:
    """Refuse a key that no run uses. Each run maps its unused keys and sections to the reason."""
    for key in keys:
        if all(is_among(key, unused) for unused in unused_by_run):
            reasons = unused_by_run[0]
            widest = min((name for name in reasons if is_among(key, [name])), key=len)
            raise UserError(f"{key} would have no effect: {reasons[widest]}")


def _parsed(overrides: Iterable[str]) -> DictConfig:
    parsed = OmegaConf.create()
    for override in overrides:
        if "=" not in override:
            raise UserError(f"an override looks like key=value, not {override!r}")
        try:
            parsed.merge_with_dotlist([override])
        except (yaml.YAMLError, OmegaConfBaseException) as error:
            raise UserError(f"the value in {override!r} is not valid YAML: quote it") from error
    return parsed


def _keeping_text(schema: type, override: str) -> str:
    """Quote the value of a key that takes text, or YAML would read the folder 007 as 7."""
    key, _, value = override.partition("=")
    kind: Any = schema
    for name in key.split("."):
        kind = get_type_hints(kind).get(name) if dataclasses.is_dataclass(kind) else None
    if kind not in (str, str | None) or value in ("", "null") or value[0] in "'\"":
        return override
    return "{}='{}'".format(key, value.replace("'", "''"))


def _flattened(nested: Any, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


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
