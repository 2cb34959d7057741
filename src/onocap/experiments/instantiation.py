"""Building the objects that the `_target_` nodes of a config describe."""

__lazy_modules__ = ["hydra.utils"]  # `explain` and `transcribe` only need `import_plugins`

from collections.abc import Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from hydra.utils import get_object

from onocap.errors import InputError
from onocap.registry import REGISTRY

# Keys of a `_target_` node that are not keyword arguments. They mean what they mean in Hydra.
RESERVED_KEYS = frozenset({"_target_", "_args_", "_partial_", "_convert_", "_recursive_"})


def import_plugins(names: Iterable[str]) -> None:
    for name in names:
        try:
            import_module(name)
        except (ImportError, TypeError, ValueError) as error:
            raise InputError(f"--plugin {name}: {error}; is it on PYTHONPATH?") from None


def resolve_target(key: str, name: object) -> Any:
    """Import a registered name or an import path. Errors name the config node `key`."""
    try:
        target = get_object(REGISTRY.get(str(name), str(name)))
    except (ImportError, ValueError) as error:
        reason = error.__cause__ or error
        raise InputError(f"{key}: cannot import {name} ({reason}); is it on PYTHONPATH?") from None
    if not callable(target):
        raise InputError(f"{key}: {name} is not a class or a function")
    return target


def instantiate(key: str, node: Any, /, **kwargs: Any) -> Any:
    """Build every `_target_` in `node`, innermost first. The outermost also gets `kwargs`."""
    if isinstance(node, list):
        return [instantiate(f"{key}[{index}]", child) for index, child in enumerate(node)]
    if not isinstance(node, dict):
        return node
    arguments = {
        name: instantiate(f"{key}.{name}", child) if node.get("_recursive_", True) else child
        for name, child in node.items()
        if name not in RESERVED_KEYS
    }
    if "_target_" not in node:
        return arguments
    positional = instantiate(f"{key}._args_", node.get("_args_", []))
    call = partial(resolve_target(key, node["_target_"]), *positional, **arguments | kwargs)
    try:
        return call if node.get("_partial_") else call()
    except (InputError, OSError):
        raise
    except Exception as error:  # a constructor may reject a user's setting with any exception
        raise InputError(f"{key}: cannot build {node['_target_']}: {error!r}") from error


def iterate_nodes(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of `node` and of all its descendants."""
    yield key, node
    if isinstance(node, dict):
        for name, child in node.items():
            yield from iterate_nodes(child, f"{key}.{name}" if key else str(name))
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from iterate_nodes(child, f"{key}[{index}]")


def iterate_targets(node: Any, key: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Like `iterate_nodes`, for the nodes that have a `_target_`."""
    return ((k, n) for k, n in iterate_nodes(node, key) if isinstance(n, dict) and "_target_" in n)
