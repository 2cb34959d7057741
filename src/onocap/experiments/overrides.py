"""Passing command-line overrides to Hydra, and translating its errors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, InstantiationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from onocap.config_validation import format_unknown_key
from onocap.errors import InputError
from onocap.experiments.instantiation import iterate_nodes

_PACKAGE = Path(__file__).parents[1]
# A wheel contains the directory inside the package; a checkout has it at the top level.
CONFIG_DIR = next(p for p in (_PACKAGE / "configs", _PACKAGE.parents[1] / "configs") if p.is_dir())
PATH_KEYS = tuple(
    f"data.{key}" for key in ("path", "audio", "labels", "recordings", "events", "word_counts")
)
_MODEL_KEYS = ("encoder.name", "encoder.weights", "features.name", "init_from")
_INPUT_KEYS = (*PATH_KEYS, *_MODEL_KEYS, "scoring.sbert_model")


def normalize_arguments(arguments: Sequence[str]) -> list[str]:
    """Rewrite arguments for Hydra, so that `trainer.*` needs no `+` and a path no inner quotes."""
    keys = set(map(get_override_key, arguments))
    is_sweep = bool({"-m", "--multirun"} & set(arguments) or {"sweep", "hydra.mode"} & keys)
    if "init_from" in keys:  # the parent has arguments that the default model lacks
        arguments = [re.sub(r"^\+*(?=(model|encoder|features)\.)", "++", a) for a in arguments]
    return [_normalize_argument(argument, is_sweep) for argument in arguments]


def _normalize_argument(argument: str, is_sweep: bool) -> str:
    prefixed_key, _, value = argument.partition("=")
    key, is_hydra_syntax = get_override_key(argument), re.fullmatch(r"|null|(['\"]).*\1", value)
    if key in (*_INPUT_KEYS, "output_dir", "resume") and not is_hydra_syntax:
        is_list = is_sweep and key in _INPUT_KEYS and not ("${" in value or Path(value).exists())
        paths = value.split(",") if is_list else [value]
        quoted = (p if p == "null" else QuotedString(p, Quote.single).with_quotes() for p in paths)
        return f"{prefixed_key}={','.join(quoted)}"
    # A shell expands an unquoted data.columns={a:b,c:d} to data.columns=a:b data.columns=c:d.
    if match := re.fullmatch(r"data\.columns(?:=\{?(\w+):|\.(\w+)=)([^,'\"{}]+)\}?", argument):
        column = (
            match[3] if match[3] == "null" else QuotedString(match[3], Quote.single).with_quotes()
        )
        return f"data.columns.{match[1] or match[2]}={column}"
    if argument in ("logger=null", "logger=false"):
        return "logger=[]"
    if value == "null" and key in _list_config_groups():
        raise InputError(f"{argument}: name one of its configs, or omit the override")
    return re.sub(r"^\+*(?=trainer\.|model\.(label_smoothing|length_penalty)=)", "++", argument)


def get_override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def get_override_group(override: str) -> str:
    return get_override_key(override).partition(".")[0]


def parse_overrides(overrides: Sequence[str]) -> dict[str, str]:
    """Return the text of each override's value, by its key."""
    return {get_override_key(text): text.partition("=")[2].strip("'") for text in overrides}


def compose_config(overrides: Sequence[str]) -> DictConfig:
    with translate_config_errors(), initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        return compose("config", normalize_arguments(overrides))


@cache
def list_builtin_keys() -> frozenset[str]:
    """Return the dotted keys, at every depth, that any built-in config sets."""
    keys: set[str] = set()
    for path in CONFIG_DIR.rglob("*.yaml"):
        directive = re.match(r"# @package (\w+)", text := path.read_text("utf-8"))
        package = directive[1] if directive else ".".join(path.relative_to(CONFIG_DIR).parts[:-1])
        content = OmegaConf.to_container(OmegaConf.create(text))
        keys.update(key for key, _ in iterate_nodes(content, package.removeprefix("_global_")))
    return frozenset(keys - {""})


@contextmanager
def translate_config_errors() -> Iterator[None]:
    """Re-raise Hydra's errors as `InputError`, and add the valid keys where Hydra omits them."""
    try:
        yield
    except InstantiationException as error:
        cause = error.__cause__
        raise (cause if isinstance(cause, InputError) else InputError(str(error))) from None
    except YAMLError as error:
        raise InputError(f"a config is not valid YAML: {error}") from None
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_format_error(error)) from None


def _format_error(error: Exception) -> str:
    cause = error.__cause__ or error.__context__
    if (key := getattr(cause, "full_key", None)) and "is not in struct" in str(cause):
        valid_keys = [str(name) for name in getattr(cause, "parent_node", ()) if name[0] != "_"]
        groups = [] if "." in key else _list_config_groups()
        return format_unknown_key(key, sorted({*valid_keys, *groups}))
    return str(error).partition("Config search path")[0].strip()


def _list_config_groups() -> list[str]:
    return [path.name for path in CONFIG_DIR.iterdir() if path.is_dir()]
