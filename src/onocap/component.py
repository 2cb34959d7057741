"""Modules that serialize to a JSON config, and are rebuilt from it without importing its code."""

import inspect
from typing import Any, ClassVar, Self

from torch import nn

from onocap.config_validation import validate_arguments
from onocap.errors import InputError
from onocap.registry import REGISTRY, get_registry_name, import_registered


class Component(nn.Module):
    """A module whose constructor arguments are JSON values or other components.

    The arguments are recorded on construction, so a subclass declares its config only once.
    """

    subclasses: ClassVar[dict[str, type["Component"]]] = {}  # by `get_registry_name`
    _arguments: dict[str, Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Component.subclasses[get_registry_name(cls)] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        try:
            bound = inspect.signature(cls.__init__).bind_partial(None, *args, **kwargs)
        except TypeError as error:
            raise InputError(f"invalid arguments for {cls.__name__}: {error}") from None
        bound.apply_defaults()  # a later change of a default must not affect stored models
        positional = dict(zip(list(bound.arguments)[1:], bound.args[1:], strict=False))
        self.__dict__["_arguments"] = positional | bound.kwargs
        return self

    def get_config(self) -> dict[str, Any]:
        arguments = {
            name: value.get_config() if isinstance(value, Component) else value
            for name, value in self._arguments.items()
        }
        return {"component": get_registry_name(type(self)), **arguments}


def build_from_config(config: Any) -> Any:
    """Invert `get_config`. A plugin's class is built only if its module is already imported."""
    if not (isinstance(config, dict) and "component" in config):
        return config
    arguments = {name: build_from_config(value) for name, value in config.items()}
    name = arguments.pop("component")
    if name in REGISTRY:
        import_registered(name)
    if name not in Component.subclasses:
        raise InputError(
            f"the model needs the class {name}, which is not part of onocap: "
            "import its module first, or pass that module with --plugin"
        )
    validate_arguments(Component.subclasses[name], arguments, f"{name}.")
    return Component.subclasses[name](**arguments)
