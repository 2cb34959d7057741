"""Download of jars by Maven coordinates into the user's cache directory."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

from onocap.errors import InputError
from onocap.http_download import fetch_verified_file, has_checksum
from onocap.metrics.statistics import MetricUnavailableError
from onocap.storage import get_cache_directory, write_atomically

CENTRAL_URL = "https://repo.maven.apache.org/maven2"


def fetch_jar(coordinates: str, sha256: str) -> Path:
    """Return the jar "group:artifact:version[:classifier]". Download it if missing or corrupt."""
    group, name, version, *classifier = coordinates.split(":")
    jar = get_cache_directory("jars") / ("-".join([name, version, *classifier]) + ".jar")
    relative_path = "/".join([*group.split("."), name, version, jar.name])
    maven_home = Path.home() / ".m2"
    local_jar = maven_home / "repository" / relative_path
    try:
        if has_checksum(jar, sha256):
            return jar
        if has_checksum(local_jar, sha256):
            with write_atomically(jar) as temporary_path:
                shutil.copyfile(local_jar, temporary_path)
            return jar
        repository_url = find_central_mirror(maven_home / "settings.xml") or CENTRAL_URL
        return fetch_verified_file(f"{repository_url}/{relative_path}", sha256, jar)
    except (OSError, InputError) as error:
        raise MetricUnavailableError(f"cannot fetch {coordinates}: {error}") from error


def find_central_mirror(settings_path: Path) -> str | None:
    """Return the URL of Central's mirror in Maven's settings file."""
    if not settings_path.exists():
        return None
    mirrors = {
        mirror.findtext("{*}mirrorOf", "").replace(" ", ""): mirror.findtext("{*}url", "").strip()
        for mirror in reversed(ElementTree.parse(settings_path).findall("{*}mirrors/{*}mirror"))
    }
    # As in Maven, an exact match for "central" has precedence over the first matching pattern.
    for pattern in ["central", *reversed(mirrors)]:
        repository_ids = set(pattern.split(","))
        includes_central = repository_ids & {"central", "*", "external:*"}
        if pattern in mirrors and includes_central and "!central" not in repository_ids:
            return mirrors[pattern].rstrip("/")
    return None
