"""The code, hardware and package versions that `run.json` records."""

import platform
import subprocess
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from onocap.storage import compute_source_hash


def collect_environment() -> dict[str, Any]:
    return {
        "git_commit": _get_git_commit(),
        "code_fingerprint": compute_source_hash(),
        "hardware": {
            "platform": platform.platform(),
            "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
            "threads": torch.get_num_threads(),
            "gpus": [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())],
        },
        "python": platform.python_version(),
        "packages": _get_package_versions(),
    }


@cache
def _get_package_versions() -> dict[str, str]:
    packages = (distribution.metadata for distribution in distributions())  # each access parses
    return dict(sorted((str(package.get("Name")), package["Version"]) for package in packages))


def _get_git_commit() -> str | None:
    """Return the commit of the checkout that onocap runs from, or None for an installed wheel."""
    checkout = Path(__file__).parents[3]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(command, cwd=checkout, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
