"""`init_from=`: composing a run's config around the architecture of a stored model."""

import inspect
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import compose
from omegaconf import DictConfig, OmegaConf, open_dict

from onocap.config_validation import format_unknown_key, validate_settings
from onocap.data.corpora.manifest_columns import read_mapped_table
from onocap.data.items import CAPTION, Corpus
from onocap.errors import InputError
from onocap.experiments.config import (
    DEFAULT_MODEL_BY_CORPUS,
    TaskConfig,
    load_corpus,
    resolve_config,
)
from onocap.experiments.instantiation import RESERVED_KEYS, iterate_nodes, resolve_target
from onocap.experiments.overrides import CONFIG_DIR, get_override_key, parse_overrides
from onocap.inference.loading import get_builtin_directory
from onocap.models.base import AudioToTextModel, NeuralModel
from onocap.models.change_classifier import ChangeClassifier
from onocap.models.files import load_model
from onocap.text.templates import CATEGORIES
from onocap.training.fine_tuning import TUNABLE_ARGUMENTS, format_conflict

log = logging.getLogger(__name__)

TEXT_ENCODER = "contrast_text"  # the encoder config that gives a change classifier a text decoder
MIN_TEMPLATE_COVERAGE = 0.9  # of the training captions, for a change classifier to keep templates
_GENERATED_CORPORA = ("simulated", "injected")
_CONFIG_BY_COMPONENT = {
    "change_classifier": "captioner",
    "mbr_transcriber": "consensus",
    "difference_encoder": "contrast",
    "hub_traenc": "pretrained",
    "classifier_encoder": TEXT_ENCODER,
}
_GROUP_BY_ARGUMENT = {"encoder": "encoder", "frontend": "features"}
_TASK_NAMES = {True: "a transcriber", False: "a captioner"}
_CATEGORY_KEYS = frozenset({"category", "task.target_names"})


def locate_parent(init_from: str, is_transcription: bool) -> Path:
    if init_from == "builtin":
        return get_builtin_directory(clips_per_item=1 if is_transcription else 2)
    return Path(init_from).expanduser()


def compose_for_parent(
    config: DictConfig, config_name: str, overrides: Sequence[str]
) -> tuple[DictConfig, Corpus | None]:
    """Compose `overrides` again, with the config groups and the arguments of the parent.

    Call this within a Hydra job. The corpus is returned if it was needed to choose the model.
    """
    explicit, fields = parse_overrides(overrides), _read_manifest_fields(config)
    parent = _load_parent(config, _infer_transcription(config, fields))
    if (
        config.task.target_names == ["stationary"]
        and parent.clips_per_item == 2
        and not explicit.keys() & _CATEGORY_KEYS
    ):
        names = ",".join(_select_categories(parent.target_names, fields))
        overrides = [*overrides, f"task.target_names=[{names}]"]
    is_generated, corpus = config.get("data_name") in _GENERATED_CORPORA, None
    groups = _select_groups(parent, is_generated)
    if isinstance(parent, ChangeClassifier) and not (is_generated or "encoder" in explicit):
        data_overrides = [o for o in overrides if not _is_architecture(get_override_key(o))]
        corpus = load_corpus(resolve_config(compose(config_name, data_overrides)))
        if _compute_template_coverage(corpus) < MIN_TEMPLATE_COVERAGE:
            log.info("The captions are free text: using encoder=%s", TEXT_ENCODER)
            groups["encoder"] = TEXT_ENCODER
    groups |= {key: explicit[key] for key in explicit.keys() & {"model", "encoder"}}
    if groups.get("encoder") == TEXT_ENCODER:
        groups["fine_tuning"] = "text_decoder"
    group_overrides = [f"{group}={name}" for group, name in groups.items()]
    implied = [text for text in group_overrides if get_override_key(text) not in explicit]
    result = compose(config_name, [*implied, *overrides])
    result.output_dir = config.output_dir
    _inherit_arguments(result, compose(config_name, group_overrides), parent, explicit)
    return result, corpus


def _load_parent(config: DictConfig, is_transcription: bool | None) -> AudioToTextModel:
    for group in "model", "encoder":  # this imports the plugin of a custom model or encoder
        if target := OmegaConf.select(config, f"{group}._target_"):
            resolve_target(group, target)
    parent = load_model(locate_parent(str(config.init_from), bool(is_transcription)))
    if is_transcription not in (None, is_transcriber := parent.clips_per_item == 1):
        actual, expected = _TASK_NAMES[is_transcriber], _TASK_NAMES[not is_transcriber]
        raise InputError(f"init_from={config.init_from} is {actual}, and this run needs {expected}")
    return parent


def _is_architecture(key: str) -> bool:
    return key.startswith(("model.", "encoder.", "features."))


def _read_manifest_fields(config: DictConfig) -> set[str]:
    if config.get("data_name") != "manifest" or OmegaConf.is_missing(config.data, "path"):
        return set()
    path, data = Path(str(config.data.path)).expanduser(), config.data
    return set(read_mapped_table(path, [], dict(data.columns), data.encoding).columns_by_field)


def _infer_transcription(config: DictConfig, manifest_fields: set[str]) -> bool | None:
    """Return whether the run's task is transcription, or None if its data suits either task."""
    task = validate_settings(TaskConfig, {"target_names": [*config.task.target_names]}, "task.")
    if task.kind == "onomatopoeia":
        return True
    if default_model := DEFAULT_MODEL_BY_CORPUS.get(config.get("data_name")):
        return default_model != task.default_model
    if "before" in manifest_fields:
        return False
    return True if "audio" in manifest_fields else None


def _select_categories(parent_names: Sequence[str], manifest_fields: set[str]) -> list[str]:
    """Return the parent's categories that the data has, or else those of the data."""
    available = [name for name in (*CATEGORIES, CAPTION) if name in manifest_fields]
    if not available:
        return [name for name in parent_names if name != CAPTION] or list(CATEGORIES)
    shared = [name for name in parent_names if name in available]
    return shared or [name for name in available if name != CAPTION] or available


def _select_groups(parent: AudioToTextModel, is_generated: bool) -> dict[str, str]:
    """Return the config groups that have the training defaults for the parent's architecture."""
    groups = {"model": "captioner" if parent.clips_per_item == 2 else "blstm_ctc"}
    config = parent.get_config()
    for group, node in ("model", config), ("encoder", config.get("encoder")):
        component = node["component"] if isinstance(node, dict) else None
        name = _CONFIG_BY_COMPONENT.get(str(component), component)
        if (CONFIG_DIR / group / f"{name}.yaml").is_file():
            groups[group] = str(name)
    if isinstance(parent, ChangeClassifier):
        return groups | {"fine_tuning": "generated_changes" if is_generated else "classifier"}
    return groups | {"fine_tuning": "default"} if isinstance(parent, NeuralModel) else groups


def _compute_template_coverage(corpus: Corpus) -> float:
    """Return the fraction of training captions that use the commonest template of their change."""
    targets = [target for item in corpus.split("train") for target in item.get_targets()]
    captions = ((t.name, t.get_structure()) for t in targets if t.name in CATEGORIES)
    counts = Counter((name, c.labels[0].change, c.template) for name, c in captions if c.template)
    max_counts = {key[:2]: count for key, count in reversed(counts.most_common())}
    return sum(max_counts.values()) / len(targets)


def _inherit_arguments(
    config: DictConfig, defaults: DictConfig, parent: AudioToTextModel, explicit: dict[str, str]
) -> None:
    """Replace the architecture in `config` by the parent's, except for the requested changes.

    `defaults` has the same groups and no other overrides. `Parent.initialize_model` rejects a
    change that the weights depend on.
    """
    node = _convert_to_node(parent.get_config())
    if isinstance(parent, ChangeClassifier) and config.encoder._target_ == "classifier_encoder":
        with open_dict(config):
            config.encoder.classifier = OmegaConf.merge(node, config.encoder.classifier or {})
            config.features = OmegaConf.merge(node["frontend"], config.features or {})
        return
    for group, module in ("model", parent), ("encoder", getattr(parent, "encoder", None)):
        if group in explicit and not _builds_instance(config, group, module):
            name = (node if group == "model" else node.get(group, {})).get("_target_")
            conflict = f"{group}={explicit[group]} conflicts with the parent's {name}"
            raise InputError(format_conflict(conflict))
    for name in "target_names", *parent.build_vocabulary([]):
        del node[name]
    node.pop("romaji_version", None)  # the new labels are read by the current rules
    nodes = {"model": node} | {g: node.get(name) for name, g in _GROUP_BY_ARGUMENT.items()}
    keys = [key for key in explicit if _is_architecture(key)]
    for group in "model", "encoder":  # an experiment or an interpolation may have changed these
        for key in (f"{group}.{name}" for name in TUNABLE_ARGUMENTS & set(nodes[group] or ())):
            if OmegaConf.select(config, key) != OmegaConf.select(defaults, key):
                keys.append(key)
    inherited = OmegaConf.create(nodes)
    for key in keys:
        group, name, *_ = key.split(".")
        if name not in (arguments := nodes[group] or {}):
            valid_names = [name for name in arguments if name != "_target_"]
            raise InputError(
                f"the parent (init_from) has an {format_unknown_key(key, valid_names)}"
            )
        OmegaConf.update(inherited, key, OmegaConf.select(config, key), merge=False)
    with open_dict(config):
        for name, group in _GROUP_BY_ARGUMENT.items():
            config[group] = inherited[group]
            if name in node and not any(key.startswith(f"model.{name}") for key in keys):
                inherited.model[name] = f"${{{group}}}"
        config.model = inherited.model


def _builds_instance(config: DictConfig, group: str, module: object) -> bool:
    """Return whether the group's `_target_`, a class or a factory, gives the class of `module`."""
    target = resolve_target(group, config[group]._target_)
    return type(module) in (target, inspect.signature(target).return_annotation)


def _convert_to_node(config: dict[str, Any]) -> dict[str, Any]:
    """Convert the config of a stored model, which is untrusted, to a `_target_` node."""
    for key, value in iterate_nodes(config):
        is_interpolation = isinstance(value, str) and "${" in value and "tokens[" not in key
        if is_interpolation or (isinstance(value, dict) and value.keys() & RESERVED_KEYS):
            raise InputError(f"init_from: the parent's {key} has Hydra syntax: {value!s:.60}")
    node = {"_target_": config["component"]}
    for name, value in config.items():
        is_component = isinstance(value, dict) and "component" in value
        if name != "component":
            node[name] = _convert_to_node(value) if is_component else value
    return node
