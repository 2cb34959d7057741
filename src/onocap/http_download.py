"""Resumable HTTP downloads with retries, for corpora, weights and jars."""

__lazy_modules__ = ["requests"]

import logging
import shutil
import time
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

import requests
from filelock import FileLock
from tqdm import tqdm

from onocap.errors import InputError
from onocap.storage import compute_file_hash

log = logging.getLogger(__name__)

RETRY_DELAYS_SECONDS = (1, 5, 20, 60)  # the backoff resets whenever the file grows
TIMEOUT_SECONDS = 60
CHUNK_BYTES = 1 << 16


def get_user_agent() -> str:
    """Zenodo throttles or rejects the default User-Agent of requests."""
    return f"onocap/{version('onocap')}"


def has_checksum(path: Path, sha256: str) -> bool:
    return path.is_file() and compute_file_hash(path) == sha256


def fetch_verified_file(url: str, sha256: str, path: Path) -> Path:
    """Return `path`, after downloading it if it is missing or has another checksum."""
    if has_checksum(path, sha256):
        return path
    with FileLock(path.with_suffix(".lock")):
        if not has_checksum(path, sha256):  # recheck under the lock
            log.info("Downloading %s to %s", url, path)
            download_file(url, partial_path := path.with_suffix(".part"), retry_offline=False)
            if (actual := compute_file_hash(partial_path)) != sha256:
                partial_path.unlink()
                raise InputError(f"{url} has checksum {actual}, expected {sha256}")
            partial_path.replace(path)
    return path


def download_file(url: str, path: Path, retry_offline: bool = True) -> None:
    """Download `url` to `path`, resuming a partial file if the server supports ranges.

    Without `retry_offline`, fail at once if the server is unreachable before any data arrives.
    """
    path.touch()
    initial_size = path.stat().st_size
    delays, max_size = iter(RETRY_DELAYS_SECONDS), initial_size
    while True:
        try:
            return _download_remainder(url, path)
        except requests.RequestException as error:
            if (size := path.stat().st_size) > max_size:
                delays, max_size = iter(RETRY_DELAYS_SECONDS), size
            is_offline = error.response is None and max_size == initial_size
            should_retry = _is_retryable(error) and (retry_offline or not is_offline)
            delay = next(delays, None) if should_retry else None
            if delay is None:
                hint = f" Rerun the command to resume from byte {size:,}." if size else ""
                raise InputError(f"cannot download {url}: {_format_error(error)}.{hint}") from None
            log.warning("%s: %s; retrying in %g s", url, _format_error(error), delay)
            time.sleep(delay)


def check_disk_space(directory: Path, byte_count: int, operation: str) -> None:
    if byte_count > (free_bytes := shutil.disk_usage(directory).free):
        available = f"{directory} has {free_bytes / 1e9:.1f} GB free"
        raise InputError(f"{operation} needs {byte_count / 1e9:.1f} GB; {available}")


def _download_remainder(url: str, path: Path) -> None:
    offset = path.stat().st_size
    # Range offsets refer to the encoded body, so disable compression.
    headers = {"Accept-Encoding": "identity", "User-Agent": get_user_agent()}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # the file is already complete
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            offset = 0
        remaining_bytes = int(response.headers.get("Content-Length", 0))
        check_disk_space(path.parent, remaining_bytes, f"downloading {url}")
        total = offset + remaining_bytes if remaining_bytes else None
        progress = tqdm(
            desc=path.stem, total=total, initial=offset, unit="B", unit_scale=True, mininterval=1
        )
        with progress, path.open("ab" if offset else "wb") as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                progress.update(file.write(chunk))


def _is_retryable(error: "requests.RequestException") -> bool:
    if error.response is None:
        return not isinstance(error, ValueError)  # the base class of requests' invalid URL errors
    status = error.response.status_code
    return status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _format_error(error: "requests.RequestException") -> str:
    if error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was interrupted"
    return str(error)
