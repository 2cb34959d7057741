"""Calling Hydra with a list of arguments, any number of times in one process."""

import os
import sys
from collections.abc import Callable, Sequence
from unittest.mock import patch

import hydra
from omegaconf import DictConfig

from onocap.experiments.overrides import CONFIG_DIR, normalize_arguments, translate_config_errors


def launch_jobs(task: Callable[[DictConfig], object], arguments: Sequence[str]) -> None:
    """Call `task` with each config that Hydra's `arguments` compose, in the selected launcher."""
    # Hydra reads sys.argv, and prints errors itself unless HYDRA_FULL_ERROR is set.
    argv = [*sys.argv[:1], *normalize_arguments(arguments)]
    with (
        patch.object(sys, "argv", argv),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        translate_config_errors(),
    ):
        hydra.main(str(CONFIG_DIR), "config", version_base="1.3")(task)()
