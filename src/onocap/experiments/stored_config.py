"""Loading the `config.yaml` of a stored run, which is untrusted input.

The command line is trusted: its overrides, the configs that they select, and its plugins.
"""

__lazy_modules__ = ["onocap.metrics"]

import inspect
import logging
import re
import shlex
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from omegaconf import MISSING, DictConfig, OmegaConf

from onocap import registry
from onocap.config_validation import validate_settings
from onocap.errors import InputError
from onocap.experiments.config import RunConfig, parse_run_config
from onocap.experiments.instantiation import RESERVED_KEYS, iterate_nodes, iterate_targets
from onocap.experiments.overrides import get_override_group, get_override_key
from onocap.metrics import resolve_metrics
from onocap.runs.directory import RunDirectory

log = logging.getLogger(__name__)

# The registered names that a key accepts. The first pattern that matches the key applies.
_NAMES_BY_KEY = {
    r"data": registry.CORPORA,
    r"model": registry.MODELS,
    r"optimizer": registry.OPTIMIZERS,
    r"scheduler": registry.SCHEDULERS,
    r"(model\.)?encoder": registry.ENCODERS,
    r"(model\.)?encoder\.classifier": registry.MODELS,
    r"(model|(model\.)?encoder\.classifier)\.detector": registry.DETECTORS,
    r"features|model\.frontend": registry.FRONTENDS,
    r"(model|encoder|features)\..+": registry.ENCODERS | registry.FRONTENDS,
    r"logger\.[^.]+|trainer\.logger(\[\d+\])?": registry.LOGGERS,
}
_RESUME_GROUPS = ("trainer", "logger", "metrics", "scoring")
_OUTPUT_PATHS = (".lock", "train.log", "checkpoints", "model", "predictions", "lightning_logs")
_EXTERNAL_TRAINER_KEYS = ("default_root_dir", "logger", "model_registry")
_LOCAL_LOGGER_KEYS = {
    *("_target_", "name", "version", "sub_dir", "prefix"),
    *("default_hp_metric", "log_graph", "flush_logs_every_n_steps"),
}


def read_stored_settings(run: RunDirectory) -> RunConfig:
    """Validate the run's format version and the structure of its config, but not its targets."""
    run.read_metadata()
    stored = run.read_config()
    try:
        return validate_settings(RunConfig, stored, "")
    except InputError as error:
        raise InputError(f"{run.config} is corrupt: {error}") from None


def load_run_config(
    run: RunDirectory,
    command_line: DictConfig,
    keys: Collection[str],
    plugins: Sequence[str],
    for_training: bool = False,
) -> DictConfig:
    """Return the run's config, in which `command_line` replaces the values of the dotted `keys`."""
    read_stored_settings(run)
    stored = run.read_config()
    for key in keys:
        _delete_key(stored, key)
    trusted_nodes = iterate_targets(OmegaConf.to_container(command_line))
    _validate_nodes(run, stored, plugins, [node["_target_"] for _, node in trusted_nodes])
    if for_training:
        _remove_external_outputs(run, stored)
    config = OmegaConf.create(stored)
    for key in keys:
        value = OmegaConf.select(command_line, key)
        if OmegaConf.is_config(value):
            value = OmegaConf.to_container(value, resolve=True)
        OmegaConf.update(config, key, value, merge=False)
    if name := stored.get("scoring", {}).get("sbert_model"):
        settings = parse_run_config(config)
        if "sbert" in resolve_metrics(settings.metrics, settings.task.kind):
            raise InputError(
                f"{run.config}: scoring.sbert_model names a model, which can contain code. "
                f"If you trust it, add {shlex.quote(f'scoring.sbert_model={name}')}"
            )
    return config


def merge_resume_config(
    command_line: DictConfig, overrides: Sequence[str], plugins: Sequence[str]
) -> DictConfig:
    """Return the config of the run to resume. Overrides may not change its model or its data."""
    run = RunDirectory(Path(str(command_line.resume)).expanduser())
    groups = set(map(get_override_group, overrides))
    if run.metrics.exists() and "trainer" not in groups and groups & {"metrics", "scoring"}:
        raise InputError(f"{run.path} is finished; to score it again, use onocap evaluate")
    requested_directory = Path(str(command_line.output_dir)).expanduser().resolve()
    command_line.output_dir = command_line.resume = str(run.path)
    replaceable = [text for text in overrides if get_override_group(text) in _RESUME_GROUPS]
    keys = list(map(get_override_key, replaceable))
    keys += ["output_dir", "resume", *groups & {"logger"}]  # loggers are replaced as a whole
    config = load_run_config(run, command_line, keys, plugins, for_training=True)
    original_overrides = run.read_metadata().get("overrides", [])
    for override in [text for text in overrides if text not in replaceable]:
        key = get_override_key(override)
        if key == "output_dir":
            is_unchanged = requested_directory == run.path.resolve()
        else:
            key = "task.target_names" if key == "category" else key
            # A group without a key, such as `experiment`, never matches: MISSING is not None.
            requested = OmegaConf.select(command_line, key, default=MISSING)
            is_unchanged = requested == OmegaConf.select(config, key)
        if not (is_unchanged or override in original_overrides):
            raise InputError(f"{override} differs from the config of the run in {run.path}")
    return config


def _delete_key(node: Any, key: str) -> None:
    name, _, remainder = key.partition(".")
    if isinstance(node, dict) and remainder:
        _delete_key(node.get(name), remainder)
    elif isinstance(node, dict):
        node.pop(name, None)


def _validate_nodes(
    run: RunDirectory, config: Any, plugins: Sequence[str], trusted_targets: Collection[str]
) -> None:
    """Reject interpolations, and targets that the user has not allowed. This imports nothing."""
    for key, node in iterate_nodes(config):
        if isinstance(node, str) and "${" in node:
            raise InputError(f"{run.config}: {key} has an interpolation; replace it with its value")
        if not (isinstance(node, dict) and node.keys() & RESERVED_KEYS):
            continue
        target = str(node.get("_target_"))
        prefix = f"{run.config}: {key}._target_={target:.200}"
        if target in registry.REGISTRY or "_target_" not in node:
            names = next((v for k, v in _NAMES_BY_KEY.items() if re.fullmatch(k, key)), {})
            if forbidden := sorted(node.keys() & {"_args_", "_partial_", "_recursive_"}):
                raise InputError(f"{run.config}: {key}.{forbidden[0]} is only allowed for a plugin")
            if "_target_" in node and target not in names:
                raise InputError(f"{prefix} does not fit; expected {', '.join(names) or 'none'}")
        elif target not in trusted_targets and not any(_is_defined_in(p, target) for p in plugins):
            module = re.sub(r"\.[A-Z].*|\.[^.]*$", "", target)
            if any(target.startswith(f"{plugin}.") for plugin in plugins):
                prefix += " is not defined in a plugin, and"
            raise InputError(
                f"{prefix} is not a registered name. If you trust this run and that module, "
                f"pass --plugin {shlex.quote(module[:200])}"
            )


def _is_defined_in(plugin: str, target: str) -> bool:
    """Return whether every attribute on the path `target` is defined in the module `plugin`."""
    if not target.startswith(f"{plugin}."):
        return False
    value: Any = sys.modules.get(plugin)
    for name in target.removeprefix(f"{plugin}.").split("."):
        value = inspect.getattr_static(value, name, None)
        module = getattr(value, "__name__" if inspect.ismodule(value) else "__module__", None)
        if not f"{module}.".startswith(f"{plugin}."):
            return False
    return True


def _remove_external_outputs(run: RunDirectory, config: dict[str, Any]) -> None:
    """Drop the settings that would write or send anything outside the run directory."""
    outputs: list[str | Path] = list(_OUTPUT_PATHS)
    for name in _EXTERNAL_TRAINER_KEYS:
        if config.get("trainer", {}).get(name) not in (None, False, True):
            _warn_of_ignored_setting(f"trainer.{name}", f"trainer.{name}=...")
            del config["trainer"][name]
    for name, logger in list((config.get("logger") or {}).items()):
        if logger.get("_target_") in registry.LOGGERS and not _is_local_logger(logger):
            _warn_of_ignored_setting(f"logger.{name}", f"logger=[{name}]")
            del config["logger"][name]
        elif "save_dir" in logger:
            logger["save_dir"] = str(run.path)  # also follows a directory that was moved
            directory = run.path.absolute() / str(logger.get("name", "lightning_logs") or "")
            outputs += [directory, *directory.rglob("*")]
    run.reject_external_links(outputs)


def _is_local_logger(logger: dict[str, Any]) -> bool:
    """Return whether `logger` writes only below its `save_dir`."""
    return logger["_target_"] in registry.LOCAL_LOGGERS and all(
        key == "save_dir"
        or (key in _LOCAL_LOGGER_KEYS and not re.search(r"^/|\.\.|[^\w ./-]", str(value)))
        for key, value in logger.items()
    )


def _warn_of_ignored_setting(key: str, override: str) -> None:
    message = "Ignoring the stored %s, which writes outside the run directory; to use it, pass %s"
    log.warning(message, key, override)
