"""Validating Hydra's config, and converting it to typed arguments for all other code."""

__lazy_modules__ = [
    "pytorch_lightning",
    "torch.utils.tensorboard",
    "onocap.data.items",
    "onocap.data.splits",
    "onocap.metrics",
    "onocap.training.config",
    "onocap.training.fine_tuning",
]

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from omegaconf import DictConfig, OmegaConf
from pydantic import BaseModel, Field
from pytorch_lightning import Trainer
from torch.utils.tensorboard import SummaryWriter

from onocap.config_validation import Seed, format_unknown_key, validate_arguments, validate_settings
from onocap.data.items import Corpus
from onocap.data.splits import Split
from onocap.errors import InputError
from onocap.experiments import instantiation
from onocap.experiments.instantiation import instantiate, iterate_targets, resolve_target
from onocap.experiments.overrides import PATH_KEYS, list_builtin_keys
from onocap.metrics import resolve_metrics
from onocap.registry import LOCAL_LOGGERS
from onocap.runs.migrations import migrate_config
from onocap.training.config import OptimizationConfig, TrainingConfig
from onocap.training.fine_tuning import Parent

# For each corpus that supports only one task, the default model of that task.
DEFAULT_MODEL_BY_CORPUS = {
    "injected": "captioner",
    "mimii_change": "captioner",
    "rwcp": "blstm_ctc",
    "esc50": "blstm_ctc",
    "lexicon": "blstm_ctc",
}


class ScoringConfig(BaseModel, extra="forbid", strict=True):
    """The options of `score_sets`. None selects its default."""

    sbert_model: str | None = None
    sound_words: list[str] | None = None
    tokenizer: Literal["ptb", "nltk"] | None = None


class SplitConfig(BaseModel, extra="forbid", strict=True):
    test: float = 0.25
    validation: float = 0.1
    seed: Seed = 0
    allow_leakage: bool = False
    version: Literal[1, 2] = 2


class TargetConfig(BaseModel, extra="allow", strict=True):
    """A `_target_` with arguments, which `resolve_config` validates against its signature."""

    target: str = Field(alias="_target_")

    def to_node(self) -> dict[str, Any]:
        return {"_target_": self.target, **(self.model_extra or {})}


class DataConfig(TargetConfig):
    split: SplitConfig = SplitConfig()


class TaskConfig(BaseModel, strict=True):
    target_names: list[str] = Field(min_length=1)

    @property
    def kind(self) -> Literal["onomatopoeia", "captions"]:
        return (
            "onomatopoeia" if {"onomatopoeia", "english"} & set(self.target_names) else "captions"
        )

    @property
    def default_model(self) -> str:
        return "blstm_ctc" if self.kind == "onomatopoeia" else "captioner"


class RunConfig(BaseModel, strict=True):
    """The top-level settings. Other keys, such as `encoder`, must feed an interpolation."""

    seed: Seed
    output_dir: str = Field(min_length=1)
    resume: str | None = None
    init_from: str | None = Field(None, min_length=1)
    freeze_encoder: bool = False
    metrics: str | list[str]
    scoring: ScoringConfig
    objective: str = "loss"
    task: TaskConfig
    data_name: str | None = None
    data: DataConfig
    model: TargetConfig
    schedule: dict[str, Any] | None = None  # an `OptimizationConfig`, whose module imports torch
    optimizer: TargetConfig | None = None
    scheduler: TargetConfig | None = None
    trainer: dict[str, Any]  # arguments of Lightning's Trainer
    logger: dict[str, dict[str, Any]] | None = None

    @property
    def scoring_options(self) -> dict[str, Any]:
        return self.scoring.model_dump(exclude_none=True)

    @property
    def local_loggers(self) -> dict[str, dict[str, Any]]:
        """The other loggers are trackers, which `tracking.py` builds."""
        loggers = (self.logger or {}).items()
        return {name: node for name, node in loggers if node.get("_target_") in LOCAL_LOGGERS}


def parse_run_config(config: DictConfig) -> RunConfig:
    """Validate everything that needs no import of a `_target_`."""
    settings = validate_settings(RunConfig, convert_to_dict(config), "")
    expected_model = DEFAULT_MODEL_BY_CORPUS.get(settings.data_name or "")
    if expected_model not in (None, settings.task.default_model):
        raise InputError(f"data={config.data_name} is for another task; try model={expected_model}")
    if missing_keys := sorted(OmegaConf.missing_keys(config)):
        raise InputError(f"set {' and '.join(f'{key}=...' for key in missing_keys)}")
    if not settings.init_from:
        if settings.freeze_encoder:
            raise InputError("freeze_encoder=true needs init_from=MODEL_DIR or init_from=builtin")
        if OmegaConf.select(config, "encoder._target_") == "classifier_encoder":
            raise InputError(
                "encoder=contrast_text needs a change classifier: add init_from=builtin"
            )
    resolve_metrics(settings.metrics, settings.task.kind)
    return settings


def resolve_config(config: DictConfig) -> DictConfig:
    """Return a fully validated copy, with interpolations resolved and input paths absolute."""
    settings = parse_run_config(config)
    resolved = OmegaConf.create(convert_to_dict(config))
    for key in (*PATH_KEYS, "encoder.weights", "model.encoder.weights", "model.frontend.weights"):
        value = OmegaConf.select(resolved, key)
        if value is not None and not (key.endswith("weights") and value in ("download", "random")):
            OmegaConf.update(resolved, key, str(Path(str(value)).expanduser().absolute()))
    if settings.init_from and settings.init_from != "builtin":
        resolved.init_from = str(Path(settings.init_from).expanduser().absolute())
    _validate_signatures(convert_to_dict(resolved), settings)
    return resolved


def load_corpus(config: DictConfig, training_sources: frozenset[str] | None = None) -> Corpus:
    """`training_sources` are those of a trained model, which the test split must exclude."""
    settings = parse_run_config(config)
    split = Split(**settings.data.split.model_dump(), training_sources=training_sources)
    load = instantiate("data", settings.data.to_node() | {"_partial_": True})
    return load(settings.task.target_names, split)


def build_training_config(config: DictConfig, parent: "Parent | None" = None) -> TrainingConfig:
    settings = validate_settings(RunConfig, convert_to_dict(config), "")
    return TrainingConfig(
        resolve_target("model", settings.model.target),
        lambda **vocabulary: instantiate("model", settings.model.to_node(), **vocabulary),
        settings.task.target_names,
        _parse_schedule(settings),
        settings.seed,
        instantiate("trainer", settings.trainer),
        lambda: list(instantiate("logger", settings.local_loggers).values()),
        parent,
        settings.freeze_encoder,
        _build_factory("optimizer", settings.optimizer),
        _build_factory("scheduler", settings.scheduler),
    )


def convert_to_dict(config: DictConfig) -> dict[str, Any]:
    """Resolve interpolations. A user's YAML files may still use the names of format 1."""
    content: Any = OmegaConf.to_container(config, resolve=True)
    return migrate_config(content)


def _parse_schedule(settings: RunConfig) -> OptimizationConfig | None:
    if settings.schedule is None:
        return None
    return validate_settings(OptimizationConfig, settings.schedule, "schedule.")


def _build_factory(key: str, node: TargetConfig | None) -> Any:
    return node and instantiate(key, node.to_node() | {"_partial_": True})


def _validate_signatures(config: dict[str, Any], settings: RunConfig) -> None:
    """Validate each group against the code that will receive it, without calling that code."""
    schedule = _parse_schedule(settings)  # first, as the optimizer interpolates its values
    for group in sorted(config.keys() - {"logger", "trainer"}, key=str):  # they import Lightning
        for key, node in iterate_targets(config[group], group):
            _validate_target(key, node)
    if schedule or _has_custom_keys("trainer", settings.trainer):
        _reject_unknown_arguments("trainer", settings.trainer, [Trainer])
        arguments = {k: v for k, v in settings.trainer.items() if v not in (None, "auto")}
        validate_arguments(Trainer, arguments, "trainer.")
    for name, node in (settings.logger or {}).items():
        key = f"logger.{name}"
        if "_target_" not in node:
            raise InputError(f"{key} has no _target_; select a logger first, as in logger=[{name}]")
        if name in settings.local_loggers and _has_custom_keys(key, node):
            forwards_to = [SummaryWriter] if node["_target_"] == "tensorboard_logger" else []
            receivers = [resolve_target(key, node["_target_"]), *forwards_to]
            _reject_unknown_arguments(key, node.keys() - instantiation.RESERVED_KEYS, receivers)


def _has_custom_keys(key: str, node: dict[str, Any]) -> bool:
    """Built-in keys are valid, which spares a model without gradients the import of Lightning."""
    return not {f"{key}.{name}" for name in node} <= list_builtin_keys()


def _reject_unknown_arguments(key: str, names: Iterable[str], receivers: Sequence[type]) -> None:
    parameters = (p for cls in receivers for p in inspect.signature(cls).parameters.values())
    valid_names = [p.name for p in parameters if p.kind != p.VAR_KEYWORD]
    if unknown_names := sorted(set(names) - set(valid_names)):
        raise InputError(format_unknown_key(f"{key}.{unknown_names[0]}", valid_names))


def _validate_target(key: str, node: dict[str, Any]) -> None:
    target = resolve_target(key, node["_target_"])
    if node.keys() & {"_partial_", "_args_"}:
        return
    nested_targets = [name for name in node if any(iterate_targets(node[name]))]
    skip, derived_names = [*instantiation.RESERVED_KEYS, *nested_targets], []
    if key == "data":  # `load_corpus` passes the first two arguments
        skip.append("split")
        derived_names = [p for p in list(inspect.signature(target).parameters)[:2] if p != "split"]
    elif key == "model":  # `build_model` passes these
        derived_names = ["target_names", "tokens", "templates"]
    elif key in ("optimizer", "scheduler"):  # `configure_optimizers` passes these
        derived_names = ["params", "optimizer", "total_steps", "warmup_steps"]
    if conflicts := sorted(node.keys() & derived_names):
        raise InputError(f"{key}.{conflicts[0]} is derived from the task and the data; remove it")
    skip += derived_names
    validate_arguments(target, node, f"{key}.", skip)
