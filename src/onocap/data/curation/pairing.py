"""Matching anomalous recordings one-to-one with normal ones, as in section 4 of Tsubaki et al."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from scipy.optimize import linear_sum_assignment

from onocap.audio.io import find_audio_files
from onocap.data.filename_metadata import FilenameMetadata, parse_filename
from onocap.errors import InputError
from onocap.tables import check_output_path, format_audio_path, write_table
from onocap.text.templates import CATEGORIES

Pair = tuple[FilenameMetadata, FilenameMetadata]  # normal, anomalous

NO_MATCH_REASON = "no unused normal recording has the same machine, section and domain"
NO_LABEL_REASON = "the path has no normal or anomaly label"
TRAIN_SUBSET_REASON = "recordings in the train subset require --use-train"


@dataclass(frozen=True)
class PairingResult:
    pairs: int
    by_machine: dict[str, int]
    same_attributes: int
    unpaired: dict[str, str]  # relative path -> reason
    unused_normal: list[str]
    unused_train: int


def write_pair_manifest(
    directory: Path, output_path: Path, seed: int = 0, use_train: bool = False, force: bool = False
) -> PairingResult:
    """Write a pair manifest with empty captions. Only file paths are parsed; no audio is read."""
    check_output_path(output_path, force)
    root = directory.resolve() if ".." in directory.parts else directory.absolute()
    recordings = {path: parse_filename(root, path) for path in find_audio_files(root)}
    candidates = [r for r in recordings.values() if r and (use_train or not r.is_train)]
    pairs = pair_recordings(candidates, seed)
    if not pairs:
        raise InputError(_format_no_pairs_error(directory, list(recordings.values())))
    paired = {recording.path for pair in pairs for recording in pair}
    unused = {p.relative_to(root).as_posix(): r for p, r in recordings.items() if p not in paired}
    normal = {name: r for name, r in unused.items() if r and not r.is_anomalous}
    unpaired = {name: r for name, r in unused.items() if name not in normal}
    write_table(output_path, list(_build_rows(pairs, output_path.parent)))
    return PairingResult(
        pairs=len(pairs),
        by_machine=dict(Counter(after.machine for _, after in pairs)),
        same_attributes=sum(before.attributes == after.attributes for before, after in pairs),
        unpaired={name: _get_unpaired_reason(r, use_train) for name, r in unpaired.items()},
        unused_normal=[name for name, recording in normal.items() if not recording.is_train],
        unused_train=sum(recording.is_train for recording in normal.values()),
    )


def pair_recordings(recordings: Sequence[FilenameMetadata], seed: int) -> list[Pair]:
    """Return a maximum matching within every unit, sorted by the anomalous path."""
    recordings_by_unit = defaultdict(list)
    for recording in recordings:
        recordings_by_unit[recording.unit].append(recording)
    pairs = []
    for unit, unit_recordings in recordings_by_unit.items():
        # Seed per unit, so that adding a machine does not change other machines' pairs.
        random.Random(f"{seed} {unit}").shuffle(unit_recordings)
        unmatched = [recording for recording in unit_recordings if recording.is_anomalous]
        for is_train in (False, True):  # the train subset is only a fallback
            normal = [r for r in unit_recordings if not r.is_anomalous and r.is_train == is_train]
            new_pairs = _match_by_attributes(normal, unmatched)
            matched = {after for _, after in new_pairs}
            unmatched = [recording for recording in unmatched if recording not in matched]
            pairs += new_pairs
    return sorted(pairs, key=lambda pair: pair[1].path)


def _match_by_attributes(
    normal: Sequence[FilenameMetadata], anomalous: Sequence[FilenameMetadata]
) -> list[Pair]:
    """Match identical attributes first, then maximize the attribute overlap of the remainder."""
    normal_by_attributes = defaultdict(list)
    for recording in normal:
        normal_by_attributes[recording.attributes].append(recording)
    pairs, unmatched = [], []
    for recording in anomalous:
        if candidates := normal_by_attributes[recording.attributes]:
            pairs.append((candidates.pop(), recording))
        else:
            unmatched.append(recording)
    unused = [recording for group in normal_by_attributes.values() for recording in group]
    if unused and unmatched:
        row_sets, column_sets = (list(map(_parse_attributes, side)) for side in (unused, unmatched))
        overlaps = [[len(row & column) for column in column_sets] for row in row_sets]
        rows, columns = linear_sum_assignment(overlaps, maximize=True)
        pairs += [(unused[i], unmatched[j]) for i, j in zip(rows, columns, strict=True)]
    return pairs


def _parse_attributes(recording: FilenameMetadata) -> set[tuple[str, str]]:
    """Return the (name, value) pairs of a string such as vel_6_loc_A."""
    tokens = recording.attributes.split("_")
    return set(zip(tokens[::2], tokens[1::2], strict=False))


def _build_rows(pairs: Sequence[Pair], directory: Path) -> Iterator[dict[str, str]]:
    pair_counts: Counter[str] = Counter()
    for before, after in pairs:
        pair_counts[after.machine] += 1
        yield {
            "id": f"{after.machine}_{pair_counts[after.machine]:04}",
            "before": format_audio_path(directory, before.path),
            "after": format_audio_path(directory, after.path),
            "machine": after.machine,
        } | dict.fromkeys(["split", *CATEGORIES], "")


def _get_unpaired_reason(recording: FilenameMetadata | None, use_train: bool) -> str:
    if recording is None:
        return NO_LABEL_REASON
    return TRAIN_SUBSET_REASON if recording.is_train and not use_train else NO_MATCH_REASON


def _format_no_pairs_error(directory: Path, recordings: Sequence[FilenameMetadata | None]) -> str:
    labelled = list(filter(None, recordings))
    anomalous_count = sum(recording.is_anomalous for recording in labelled)
    has_train = any(recording.is_train for recording in labelled)
    return (
        f"{directory}: no pairs among {len(labelled) - anomalous_count} normal, {anomalous_count} "
        f"anomalous and {len(recordings) - len(labelled)} unlabelled recordings. A pair needs both "
        "labels for one machine, as in fan/normal/1.wav and fan/abnormal/1.wav, or in MIMII or "
        "DCASE file names" + (f"; {TRAIN_SUBSET_REASON}" if has_train else "")
    )
