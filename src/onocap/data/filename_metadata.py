"""Parsing recording metadata from MIMII, DCASE, ESC-50 and UrbanSound8K file paths."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath

_ANOMALOUS = re.compile("anomaly|anomalous|abnormal", re.IGNORECASE)
_CONDITION = re.compile(rf"(?<![a-z])(?:{_ANOMALOUS.pattern}|normal)(?![a-z])", re.IGNORECASE)
_SUBSET = re.compile("(?:(source|target)_)?(train|test)", re.IGNORECASE)
_SECTION = re.compile(
    r"(section_\d+)_(?:(source|target)_)?(?:[a-z]+_)*\d+(?:_(.+))?", re.IGNORECASE
)
_ID = re.compile(r"(?:^|_)(id_\d+)(?:_|$)", re.IGNORECASE)
_ESC50 = re.compile(r"\d-(\d+)-[A-Z]+-(\d+)", re.IGNORECASE)
_URBANSOUND = re.compile(r"(?!(?:19|20)\d\d-)([1-9]\d{2,5})-\d-\d+-\d+")  # but not a date
_DCASE_EVALUATION = re.compile(
    r"section_\d+_(?:(?:source|target)_test_)?\d{4}|id_\d+_\d{8}", re.IGNORECASE
)


@dataclass(frozen=True)
class FilenameMetadata:
    path: Path
    is_anomalous: bool
    is_train: bool  # in DCASE's train subset, which contains only normal recordings
    machine: str
    unit: tuple[str, ...]  # parent directories, then section and domain, or machine id
    attributes: str


def parse_filename(root: Path, path: Path) -> FilenameMetadata | None:
    """Parse `path` relative to `root`. Return None if it has no normal or anomaly label."""
    parts = [*path.relative_to(root).parent.parts, path.stem]
    label_indices = [index for index, part in enumerate(parts) if _CONDITION.search(part)]
    if not label_indices:
        return None
    # The last label takes precedence: a directory anomaly_data may contain normal recordings.
    is_anomalous = has_anomaly_label(parts[label_indices[-1]])
    for index in label_indices:
        parts[index] = _CONDITION.sub("", parts[index]).strip("_- ")
    subsets = [match for part in parts[:-1] if (match := _SUBSET.fullmatch(part))]
    directories = [part for part in parts[:-1] if part and not _SUBSET.fullmatch(part)]
    section, machine_id = _SECTION.fullmatch(path.stem), _ID.search(path.stem)
    stem_fields = section.groups()[:2] if section else machine_id.groups() if machine_id else ()
    unit_fields = filter(None, [*stem_fields, *(match[1] for match in subsets)])
    in_train_directory = any(match[2].lower() == "train" for match in subsets)
    ancestors = [*root.parts[1:], *directories]
    machines = [part for part in ancestors if not (_ID.fullmatch(part) or _SUBSET.fullmatch(part))]
    return FilenameMetadata(
        path,
        is_anomalous,
        is_train=in_train_directory or bool(section and "_train_" in path.stem.lower()),
        machine=machines[-1] if machines else "machine",
        unit=(*directories, *dict.fromkeys(field.lower() for field in unit_fields)),
        attributes=(section[3] or "") if section else "",
    )


def has_anomaly_label(text: str) -> bool:
    return _ANOMALOUS.search(text) is not None


def has_unknown_condition(path: Path, label: str = "") -> bool:
    """Return whether `path` is a DCASE file that must not be assumed to be a normal recording.

    Evaluation sets mix normal and anomalous recordings under unlabelled names, and `supplemental/`
    contains isolated machine sounds or noise. A normal or anomaly label takes precedence, whether
    it is in `label`, in the file name or in the name of the parent directory.
    """
    directory = path.absolute().parent.name.lower()
    if _CONDITION.search(f"{label} {directory} {path.stem}"):
        return False
    is_evaluation_file = _DCASE_EVALUATION.fullmatch(path.stem) and not directory.endswith("train")
    return bool(is_evaluation_file) or directory == "supplemental"


def parse_unit(path: PurePath) -> str:
    """Return the parent directory, then the stem's section, domain and attributes, or its id."""
    match = _SECTION.fullmatch(path.stem) or _ID.search(path.stem)
    return " ".join([path.parent.as_posix(), *filter(None, match.groups() if match else ())])


def parse_esc50_source(path: PurePath) -> str | None:
    """Return the Freesound source of an ESC-50 clip, whose stem is FOLD-SOURCE-TAKE-CLASS."""
    match = _ESC50.fullmatch(path.stem)
    return match and f"freesound {match[1]}"


def parse_esc50_class(path: PurePath) -> int | None:
    match = _ESC50.fullmatch(path.stem)
    return int(match[2]) if match else None


def parse_freesound_source(path: PurePath) -> str | None:
    """Also parse the stem of an UrbanSound8K clip, which is SOURCE-CLASS-OCCURRENCE-SLICE."""
    match = _URBANSOUND.fullmatch(path.stem)
    return f"freesound {match[1]}" if match else parse_esc50_source(path)
