"""URLs, checksums and licences of the public corpora."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from onocap.errors import InputError


@dataclass(frozen=True)
class Download:
    url: str
    target: str  # extraction directory or file path, relative to the corpus directory
    checksum: str | None  # "algorithm:digest"
    machine: str | None = None
    snr: int | None = None

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class CorpusSource:
    title: str
    licence: str
    page: str
    size: str
    downloads: tuple[Download, ...]  # empty if access requires an application


_MIMII_DG_URL = "https://zenodo.org/records/6529888"
_MIMII_URL = "https://zenodo.org/records/3384388"
_MIMII_DG_CHECKSUMS = {
    "bearing": "6381a00f9efc0ced779c8ad847e4ff59",
    "fan": "a1a9b488934a82426bacc933d87aacde",
    "gearbox": "c165dfef8c404256bd719c6fe1f7036f",
    "slider": "8c3a5466cf53e54872fd94998a67bfac",
    "valve": "1da37b2e82942dfba720984541e2ef60",
}
_MIMII_CHECKSUMS = [
    (-6, "fan", "f02ae808a58d84b6815b7ec38ff30879"),
    (-6, "pump", "d20b783a0ff9c93d58f452f98c37b112"),
    (-6, "slider", "49913eda7d37f182cbf8ed5c984140e0"),
    (-6, "valve", "fdfaf185fea61b21e11952a070a4ada7"),
    (0, "fan", "6354d1cc2165c52168f9ef1bcd9c7c52"),
    (0, "pump", "488748295c3f60b25de07b58fe75b049"),
    (0, "slider", "4d674c21474f0646ecd75546db6c0c4e"),
    (0, "valve", "178478eb0d11c79080a35562bfdeee71"),
    (6, "fan", "0890f7d3c2fd8448634e69ff1d66dd47"),
    (6, "pump", "a09ba6060c10fc09cd4c8770213b0b9f"),
    (6, "slider", "838c2b3441858359c4704ef13a1b27ff"),
    (6, "valve", "fe5fb7c337cd701b1d31dc641e621892"),
]
_OKAMOTO_LICENCE = (
    "for academic, non-commercial and personal use. Redistribution is prohibited; cite its "
    "authors, and ask them before commercial use"
)
_ESC50_URL = "https://github.com/karolpiczak/ESC-50"
_ESC50_WORDS_REPOSITORY = "Y-Okamoto1221/ESC-50-Onomatopoeia"
_RWCP_WORDS_URL = "https://github.com/KeisukeImoto/RWCPSSD_Onomatopoeia"

SOURCES = {
    "mimii_dg": CorpusSource(
        "MIMII DG (Dohi et al. 2022, Hitachi)",
        "CC BY-NC-SA 4.0",
        _MIMII_DG_URL,
        "4.4 GB",
        tuple(
            Download(f"{_MIMII_DG_URL}/files/{machine}.zip", machine, f"md5:{md5}", machine)
            for machine, md5 in _MIMII_DG_CHECKSUMS.items()
        ),
    ),
    "mimii": CorpusSource(
        "MIMII (Purohit et al. 2019, Hitachi)",
        "CC BY-SA 4.0",
        _MIMII_URL,
        "100 GB",
        tuple(
            # File names repeat across SNRs, so every SNR has a separate directory.
            Download(
                f"{_MIMII_URL}/files/{snr}_dB_{machine}.zip",
                f"{snr}_dB/{machine}",
                f"md5:{md5}",
                machine,
                snr,
            )
            for snr, machine, md5 in _MIMII_CHECKSUMS
        ),
    ),
    "esc50": CorpusSource(
        "ESC-50 (Piczak 2015)",
        "CC BY-NC 3.0; its LICENSE file credits each clip",
        _ESC50_URL,
        "0.6 GB",
        (
            Download(
                f"{_ESC50_URL}/archive/33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6.zip",
                ".",
                "md5:071b44018315e034b2c6e8064543d19c",  # third-party; GitHub publishes none
            ),
        ),
    ),
    "esc50_words": CorpusSource(
        "ESC-50-Onomatopoeia (Okamoto 2026)",
        _OKAMOTO_LICENCE,
        f"https://github.com/{_ESC50_WORDS_REPOSITORY}",
        "1.6 MB",
        (
            Download(
                f"https://raw.githubusercontent.com/{_ESC50_WORDS_REPOSITORY}"
                "/d4825d4a56483a6c6e5e9aac2d4c216601347ee6/ESC_50_Onomatopoeia.csv",
                "ESC_50_Onomatopoeia.csv",
                "sha256:75a0dc4b375adee253b5c72b3ef244a18e32d1ff20204190ff8b34b971c6353e",
            ),
        ),
    ),
    "rwcp_words": CorpusSource(
        "RWCP-SSD-Onomatopoeia (Okamoto et al. 2020)",
        _OKAMOTO_LICENCE,
        _RWCP_WORDS_URL,
        "size unknown",
        (Download(f"{_RWCP_WORDS_URL}/archive/refs/heads/master.zip", ".", None),),
    ),
    "rwcp": CorpusSource(
        "RWCP Sound Scene Database (Nakamura et al. 2000)",
        "the terms of the NII Speech Resources Consortium",
        "https://research.nii.ac.jp/src/en/RWCP-SSD.html",
        "on application",
        (),
    ),
}


def select_source(
    name: str, machines: Collection[str] = (), snrs: Collection[int] = ()
) -> CorpusSource:
    """Return corpus `name`, with its downloads filtered by `machines` and `snrs` if applicable."""
    if name not in SOURCES:
        raise InputError(f"unknown corpus {name!r}; choose from {', '.join(SOURCES)}")
    source = SOURCES[name]
    downloads = source.downloads
    for field, requested in ("machine", machines), ("snr", snrs):
        available = {getattr(download, field) for download in downloads} - {None}
        if not (available and requested):
            continue
        if unknown := set(requested) - available:
            choices = ", ".join(map(str, sorted(available)))
            raise InputError(f"{name} has no --{field} {unknown.pop()}; choose from {choices}")
        downloads = tuple(file for file in downloads if getattr(file, field) in requested)
    if downloads == source.downloads:
        return source
    size = f"{len(downloads)} of {len(source.downloads)} archives ({source.size} for all)"
    return replace(source, downloads=downloads, size=size)
