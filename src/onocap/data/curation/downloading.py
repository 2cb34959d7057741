"""Downloading a corpus file, verifying its checksum and installing it atomically."""

import hashlib
import logging
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile

from filelock import FileLock
from tqdm import tqdm

from onocap.data.curation.catalogue import Download
from onocap.errors import InputError
from onocap.http_download import check_disk_space, download_file
from onocap.storage import write_atomically

log = logging.getLogger(__name__)


class CorruptFileError(Exception):
    """A file has the wrong checksum, or is an invalid archive."""


@dataclass(frozen=True)
class DownloadResult:
    corpus: str
    file: str
    path: str
    status: str  # "downloaded", or "present" if `path` already existed and is unchanged
    checksum: str | None  # None unless it was verified


def install_download(
    corpus: str,
    download: Download,
    root: Path,
    mirror: str | None = None,
    keep_archives: bool = False,
    verify: bool = True,
) -> DownloadResult:
    """Install `download` in root/corpus, from root/downloads/corpus if the file is there."""
    target = root / corpus / download.target
    archive = root / "downloads" / corpus / download.filename
    url = f"{mirror.rstrip('/')}/{corpus}/{archive.name}" if mirror else download.url
    archive.parent.mkdir(parents=True, exist_ok=True)
    checksum = download.checksum if verify else None
    with FileLock(archive.with_name(f".{archive.name}.lock")):
        if target.is_file() or (target.is_dir() and any(target.iterdir())):
            return DownloadResult(corpus, download.filename, str(target), "present", None)
        needs_download = not archive.exists()
        source = archive.with_name(f"{archive.name}.part") if needs_download else archive
        if needs_download:
            download_file(url, source)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            _verify_checksum(source, checksum)
            install_file = _extract_archive if archive.suffix == ".zip" else _copy_file
            install_file(source, target)
        except CorruptFileError as error:
            if not needs_download:
                raise InputError(f"{archive}: {error}. Remove it to download it again") from None
            source.unlink()
            raise InputError(f"{archive}: {error}. It was deleted; rerun the command") from None
        if needs_download and keep_archives:
            source.replace(archive)
        elif needs_download:
            source.unlink()
    return DownloadResult(corpus, download.filename, str(target), "downloaded", checksum)


def _verify_checksum(path: Path, checksum: str | None) -> None:
    if checksum is None:
        log.warning("%s is not verified against a checksum.", path.name.removesuffix(".part"))
        return
    algorithm, expected = checksum.split(":")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    if (actual := digest.hexdigest()) != expected:
        raise CorruptFileError(f"{algorithm} checksum is {actual}, expected {expected}")


def _copy_file(source: Path, target: Path) -> None:
    with write_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)


def _extract_archive(archive: Path, target: Path) -> None:
    """Extract to `target`, stripping a single top-level directory."""
    staging_directory = target.with_name(f".{target.name}.unpacking")  # `find_audio_files` skips it
    shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed process
    try:
        with ZipFile(archive) as zip_file:  # it verifies CRCs and creates no symlinks
            members = [m for m in zip_file.infolist() if not m.filename.startswith("__MACOSX/")]
            if not members:
                raise CorruptFileError("the archive is empty")
            for member in members:
                path = PureWindowsPath(member.filename)  # parses both separators, and drives
                if path.anchor or ".." in path.parts:
                    raise CorruptFileError(f"{member.filename!r} is outside the target directory")
            byte_count = sum(member.file_size for member in members)
            check_disk_space(target.parent, byte_count, f"extracting {archive}")
            progress = tqdm(members, "Extracting", leave=False, disable=None)
            zip_file.extractall(staging_directory, progress)
        first, *siblings = staging_directory.iterdir()
        if target.is_dir():
            target.rmdir()  # the caller checked that it is empty
        (first if first.is_dir() and not siblings else staging_directory).rename(target)
    except (BadZipFile, zlib.error, EOFError) as error:
        raise CorruptFileError(f"corrupt or truncated zip file ({error})") from None
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
