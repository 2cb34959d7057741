"""Validating config values against the type annotations of their target, with pydantic."""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from onocap.errors import InputError

# The upper bounds keep an untrusted model.json from exhausting memory.
Size = Annotated[int, Field(ge=1, le=10**9)]
LayerCount = Annotated[int, Field(ge=0, le=256)]
BandCount = Annotated[int, Field(ge=1, le=1024)]
BeamSize = Annotated[int, Field(ge=1, le=100)]
Milliseconds = Annotated[int, Field(ge=1, le=1000)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Fraction = Annotated[float, Field(ge=0, le=1)]
NonNegative = Annotated[float, Field(ge=0)]


def validate_settings[T: BaseModel](schema: type[T], values: Mapping[str, Any], prefix: str) -> T:
    """Parse `values`, or raise an `InputError` that names the invalid key, after `prefix`."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(_format_errors(schema, values, prefix, error.errors())) from None


def validate_arguments(
    target: Callable[..., Any], values: Mapping[str, Any], prefix: str, skip: Collection[str] = ()
) -> None:
    """Raise `InputError` unless `target(**values)` matches the signature of `target`.

    Parameters in `skip` are not validated. Code outside onocap may accept more than it declares,
    so only its JSON types are validated, and with coercion.
    """
    function = target.__init__ if isinstance(target, type) else target  # type: ignore[misc]
    parameters = inspect.signature(function).parameters
    is_builtin = target.__module__.startswith("onocap.")
    # The fields are renamed because a parameter may have the same name as a method of BaseModel.
    fields: dict[str, Any] = {}
    for name, p in parameters.items():
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and name not in ("self", *skip):
            is_typed = p.annotation is not p.empty and not isinstance(p.annotation, str)
            is_validated = is_typed and (is_builtin or _is_json_type(p.annotation))
            fields[f"argument_{name}"] = (
                p.annotation if is_validated and values.get(name) is not p.default else Any,
                Field(... if p.default is p.empty else p.default, alias=name),
            )
    config = ConfigDict(
        extra="allow" if any(p.kind == p.VAR_KEYWORD for p in parameters.values()) else "forbid",
        strict=is_builtin,
        arbitrary_types_allowed=True,
    )
    schema = create_model("Arguments", __config__=config, **fields)
    validate_settings(schema, {k: v for k, v in values.items() if k not in skip}, prefix)


def format_unknown_key(key: str, valid_keys: Sequence[str]) -> str:
    matches = difflib.get_close_matches(key.rpartition(".")[2], valid_keys, n=1)
    suggestion = f" Did you mean {matches[0]}?" if matches else ""
    return f"unknown setting {key}.{suggestion} Choose from: {', '.join(valid_keys)}"


def _is_json_type(annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, list, Sequence, Annotated):
        return all(map(_is_json_type, arguments[:1] if origin is Annotated else arguments))
    return origin is Literal or annotation in (bool, int, float, str, NoneType)


def _format_errors(schema: type[BaseModel], values: Any, prefix: str, errors: list[Any]) -> str:
    """Describe one invalid key in the notation of an override, with every accepted alternative."""
    fields = {field.alias or name: field for name, field in schema.model_fields.items()}
    name = min((error["loc"][0] for error in errors), key=fields.__contains__)  # typos first
    key = f"{prefix}{name}"
    if name not in fields:
        return format_unknown_key(key, list(fields))
    if name not in values:
        return f"{key} is not set"
    field = fields[name]
    errors = [error | {"loc": error["loc"][1:]} for error in errors if error["loc"][0] == name]
    if errors[0]["loc"] and isinstance(field.annotation, type(BaseModel)):
        return _format_errors(field.annotation, values[name], f"{key}.", errors)
    if errors[0]["type"] in ("dict_type", "model_type") and not errors[0]["loc"]:
        return f"{key} must be a group of settings, as in {key}.NAME=VALUE"
    bounds = [getattr(m, side) for side in ("ge", "le") for m in field.metadata if hasattr(m, side)]
    if len(bounds) == 2 and errors[0]["type"].endswith("than_equal"):
        return f"{key}={values[name]}: must be from {bounds[0]} to {bounds[1]}"
    first, *others = dict.fromkeys(error["msg"] for error in errors)
    choices = [first, *(message.removeprefix("Input should be ") for message in others)]
    choices += ["null"] * (NoneType in get_args(field.annotation))
    return f"{key}={values[name]!s:.60}: {' or '.join(choices)}"
