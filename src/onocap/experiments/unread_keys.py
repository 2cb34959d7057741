"""Rejecting the settings that Hydra accepts but nothing reads.

A key is read if it is a field of `RunConfig`, or if such a field interpolates it. The keys below a
field are validated against the schema or the signature that receives them, in `config.py`.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel

from onocap.config_validation import format_unknown_key
from onocap.errors import InputError
from onocap.experiments.config import RunConfig, convert_to_dict
from onocap.experiments.overrides import get_override_key, list_builtin_keys

_SENTINEL = "sentinel value"

KeyPath = tuple[Any, ...]


def reject_unread_keys(config: DictConfig, overrides: Sequence[str]) -> None:
    """Raise `InputError` for each unread key that an override or a user's YAML file sets.

    Built-in configs are exempt, as they contain defaults for choices that are not selected.
    `config` must be freshly composed: a stored one has no interpolations.
    """
    override_keys = set(map(get_override_key, overrides))
    typed_values = _select_typed_values(RunConfig, convert_to_dict(config))
    typed_paths = {path for path, _ in _iterate_paths(typed_values)}
    messages: dict[str, str] = {}
    for path, is_leaf in _iterate_paths(OmegaConf.to_container(config)):
        key = ".".join(map(str, path))
        if path in typed_paths or any(key.startswith(f"{parent}.") for parent in messages):
            continue
        is_custom = key in override_keys or (is_leaf and key not in list_builtin_keys())
        if is_custom and not _affects_typed_values(config, path, typed_values):
            messages[key] = _format_unread_key(key)
    if messages:
        raise InputError("\n".join(messages.values()))


def _select_typed_values(schema: Any, values: Any) -> Any:
    """Return `values` without the keys that `schema` would ignore."""
    if not (isinstance(schema, type(BaseModel)) and isinstance(values, dict)):
        return values
    types = {field.alias or name: field.annotation for name, field in schema.model_fields.items()}
    ignores_extra = schema.model_config.get("extra", "ignore") == "ignore"
    return {
        name: _select_typed_values(types.get(name), value)
        for name, value in values.items()
        if name in types or not ignores_extra
    }


def _iterate_paths(node: Any, parent: KeyPath = ()) -> Iterator[tuple[KeyPath, bool]]:
    """Yield the path of each descendant of the dict `node`, and whether it is a leaf."""
    for name, child in node.items():
        is_leaf = not (isinstance(child, dict) and child)
        yield (*parent, name), is_leaf
        if not is_leaf:
            yield from _iterate_paths(child, (*parent, name))


def _affects_typed_values(config: DictConfig, path: KeyPath, typed_values: Any) -> bool:
    """Replace the value at `path`, so that OmegaConf itself follows every kind of interpolation."""
    parent = modified = deepcopy(config)
    for name in path[:-1]:
        parent = parent[name]
    parent[path[-1]] = _SENTINEL
    try:
        return _select_typed_values(RunConfig, convert_to_dict(modified)) != typed_values
    except OmegaConfBaseException:  # an interpolation needs the original value
        return True


def _format_unread_key(key: str) -> str:
    builtin_keys = list_builtin_keys()
    if key in builtin_keys:
        return f"{key} has no effect on this run, as no other setting interpolates it; remove it"
    parent = key.rpartition(".")[0]
    siblings = {k.rpartition(".")[2] for k in builtin_keys if k.rpartition(".")[0] == parent}
    return format_unknown_key(key, sorted(siblings if parent else ()) or [*RunConfig.model_fields])
