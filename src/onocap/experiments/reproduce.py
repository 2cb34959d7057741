"""`onocap reproduce`: the runs that make up the papers' tables."""

import logging
from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig

from onocap.errors import InputError
from onocap.experiments.config import resolve_config
from onocap.experiments.overrides import compose_config, get_override_group
from onocap.experiments.run_grid import RunGrid
from onocap.experiments.unread_keys import reject_unread_keys
from onocap.reports import miyazaki2018, tsubaki2023
from onocap.reports.listening_test import write_listening_test
from onocap.reports.results import Cell, CellKey
from onocap.text.templates import CATEGORIES

log = logging.getLogger(__name__)

QUICK_PAIR_OVERRIDES = ("task.generated_size=400", "trainer.max_epochs=12", "schedule.warmup=0.2")
QUICK_EVENT_OVERRIDES = ("task.generated_size=1500", "trainer.max_epochs=20")
QUICK_CLIP_SECONDS = 2
LAUNCHER_GROUPS = ("sweep", "hydra", "hydra/launcher")


def reproduce_tables(
    out: Path,
    quick: bool = False,
    seeds: int | None = None,
    pairs: Sequence[str] = (),
    events: Sequence[str] = (),
    paper: str | None = None,
    encoders: str = "traenc,spaattn,panns_traenc",
    cnn14: str | None = None,
    listening_test: Path | None = None,
    launcher: Sequence[str] = (),
) -> bool:
    """Write the tables into `out`, and return whether every cell is complete.

    `launcher` selects and configures a sweep's launcher, as in `sweep=joblib`.
    """
    _validate_launcher(launcher, [*pairs, *events])
    seed_range = range(seeds or (1 if quick else 3))
    weights = cnn14 or ("random" if quick else "download")
    # Compose every config first, so that an invalid override fails before any training.
    captioners: dict[CellKey, list[DictConfig]] = {
        (category, encoder): [
            compose_captioner(category, encoder, seed, weights, quick, pairs) for seed in seed_range
        ]
        for category in CATEGORIES
        for encoder in encoders.split(",")
        if paper != "miyazaki2018"
    }
    transcribers = {} if paper == "tsubaki2023" else compose_transcribers(seed_range, quick, events)
    if listening_test:
        write_listening_test(out, listening_test)
    grid = RunGrid(out / "runs", launcher)
    all_cells: list[Cell] = []
    if captioners:
        cells = grid.fill_cells(captioners)
        tsubaki2023.write_table3(out, cells)
        corpora = {key[0]: grid.get_corpus(captioners[key][0]) for key in cells if cells[key].runs}
        tsubaki2023.write_table1(out, corpora)
        all_cells += cells.values()
    if transcribers:
        cells = grid.fill_cells(transcribers)
        miyazaki2018.write_table2(out, cells)
        miyazaki2018.write_table3(out, cells)
        all_cells += cells.values()
    log.info("Tables are in %s", out)
    failures = dict.fromkeys(failure for cell in all_cells for failure in cell.failures)
    for failure in failures:
        log.error("Incomplete: %s", failure)
    return not failures


def _validate_launcher(launcher: Sequence[str], run_overrides: Sequence[str]) -> None:
    for override in launcher:
        if get_override_group(override) not in LAUNCHER_GROUPS:
            raise InputError(f"{override} is not a launcher setting; put it in --pairs or --events")
        if "optuna" in override:
            raise InputError(f"{override} is a search; choose joblib, slurm or submitit_local")
    for override in run_overrides:
        if get_override_group(override) in LAUNCHER_GROUPS:
            raise InputError(
                f"{override} is a launcher setting; pass it outside --pairs and --events"
            )


def compose_captioner(
    category: str, encoder: str, seed: int, weights: str, quick: bool, overrides: Sequence[str]
) -> DictConfig:
    """`encoder` is the name of a config, optionally with a stem, as in `traenc:conv`."""
    name, _, stem = encoder.partition(":")
    protocol = ["experiment=tsubaki2023", f"category={category}", f"encoder={name}", f"seed={seed}"]
    protocol += [f"encoder.weights={weights}"] * (name == "panns_traenc")
    stem_overrides = [f"encoder.stem={stem}"] if stem else []  # last, to match the row's label
    config = compose_config([*protocol, *QUICK_PAIR_OVERRIDES * quick, *overrides, *stem_overrides])
    if quick and "seconds" in config.data and not any("data.seconds=" in o for o in overrides):
        config.data.seconds = QUICK_CLIP_SECONDS
    resolve_config(config)
    reject_unread_keys(config, overrides)
    return config


def compose_transcribers(
    seeds: Sequence[int], quick: bool, overrides: Sequence[str]
) -> dict[CellKey, list[DictConfig]]:
    protocol = ["model=blstm_ctc", *QUICK_EVENT_OVERRIDES] if quick else ["experiment=miyazaki2018"]
    networks = [compose_config([*protocol, f"seed={seed}", *overrides]) for seed in seeds]
    reject_unread_keys(networks[0], overrides)
    baseline = compose_config(["model=gmm_hmm"])  # it is deterministic, so one run suffices
    baseline.data_name, baseline.data = networks[0].data_name, resolve_config(networks[0]).data
    return {("blstm_ctc",): networks, ("gmm_hmm",): [baseline]}
