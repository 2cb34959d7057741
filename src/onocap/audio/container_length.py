"""The declared lengths that FFmpeg does not check against the file's size, or cannot do without."""

import os
import re
import struct
from enum import Enum, auto
from typing import BinaryIO

MAX_WAV_CHUNKS = 1000
MAX_WAV_PADDING_BYTES = 4096
# A writer that cannot seek declares 2 GiB or 4 GiB, less an allowance for the header.
WAV_PLACEHOLDER_SIZES = range(2**31 - 2**13, 2**31 + 1), range(2**32 - 2**13, 2**32)
MAX_OGG_PAGE_BYTES = 65_307
MAX_HEADER_BYTES = 4096


class LengthMismatch(Enum):
    TRUNCATED = auto()
    STALE_HEADER = auto()  # samples follow the declared end, as after a recorder's crash


def find_length_mismatch(file: BinaryIO) -> LengthMismatch | None:
    file_size = os.fstat(file.fileno()).st_size
    header = file.read(36)
    try:
        if header.startswith((b"RIFF", b"RF64", b"BW64")):
            return _check_wav(file, file_size, header)
        return _check_ogg(file, file_size) if header.startswith(b"OggS") else None
    except struct.error:  # an incomplete header
        return LengthMismatch.TRUNCATED
    finally:
        file.seek(0)


def repair_header(file: BinaryIO) -> bytes:
    """Return the start of an AIFF, W64 or RF64 file with the sizes that a pipe's writer omitted.

    The result is empty for any other file.
    """
    file_size = os.fstat(file.fileno()).st_size
    header = bytearray(file.read(MAX_HEADER_BYTES))
    file.seek(0)
    if match := re.match(rb"FORM\0{4}AIF[FC].*?SSND(\0{4})", header, re.DOTALL):
        for offset in 4, match.start(1):
            struct.pack_into(">I", header, offset, min(file_size - offset - 4, 2**31 - 1))
    elif match := re.match(rb"riff.{12}\xff{8}.*?(data.{12}).{8}", header, re.DOTALL):
        struct.pack_into("<Q", header, match.end(1), file_size - match.start(1))
    elif match := re.match(rb"RF64.{8}ds64.{4}\0{24}.*?data.{4}", header, re.DOTALL):
        struct.pack_into("<Q", header, 28, file_size - match.end())
    return bytes(header) if match else b""


def _check_wav(file: BinaryIO, file_size: int, header: bytes) -> LengthMismatch | None:
    file.seek(12)
    for _ in range(MAX_WAV_CHUNKS):
        chunk_id, size = struct.unpack("<4sI", file.read(8))
        if chunk_id == b"data":
            break
        if file.seek(size + size % 2, os.SEEK_CUR) + 8 > file_size:
            return None  # a nonstandard layout, which FFmpeg may still read
    else:
        return None
    if header[12:16] == b"ds64":
        (size,) = struct.unpack_from("<Q", header, 28)
    if not size or any(size in sizes for sizes in WAV_PLACEHOLDER_SIZES):
        return None
    if (remaining_bytes := file_size - file.tell() - size) < 0:
        return LengthMismatch.TRUNCATED
    file.seek(size, os.SEEK_CUR)
    trailer = file.read(MAX_WAV_PADDING_BYTES)
    is_metadata = re.match(rb"\0*([A-Za-z_][\w ]{3}|ID3|TAG|\Z)", trailer)
    is_stale = remaining_bytes > MAX_WAV_PADDING_BYTES and not is_metadata
    return LengthMismatch.STALE_HEADER if is_stale else None


def _check_ogg(file: BinaryIO, file_size: int) -> LengthMismatch | None:
    """The last page must be complete, and have the end-of-stream flag."""
    file.seek(max(file_size - MAX_OGG_PAGE_BYTES, 0))
    page = file.read().rpartition(b"OggS\0")[2]
    flags, segment_count = struct.unpack_from("B20xB", page)
    page_size = 22 + segment_count + sum(page[22 : 22 + segment_count])
    return None if flags & 4 and len(page) >= page_size else LengthMismatch.TRUNCATED
