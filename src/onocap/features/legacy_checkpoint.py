"""Reading weights from the file format of PyTorch before 1.6, which `weights_only` rejects.

The pickle can only build inert records. Tensors are created afterwards, with bounds checks.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_STORAGE_DTYPES = {"FloatStorage": torch.float32, "LongStorage": torch.int64}
_IGNORED_GLOBALS = {  # those of NumPy arrays and scalars
    "_codecs.encode",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{p}.multiarray.{n}" for p in ("core", "_core") for n in ("_reconstruct", "scalar")),
}


class _TensorRecord(NamedTuple):
    storage_key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _IgnoredObject:
    def __setstate__(self, state: object) -> None:
        """Discard an array's data."""


class _RecordUnpickler(pickle.Unpickler):
    dtypes: dict[str, torch.dtype]  # by storage key

    def find_class(self, module: str, name: str) -> Any:
        if (path := f"{module}.{name}") == "collections.OrderedDict":
            return OrderedDict
        if path == "torch._utils._rebuild_tensor_v2":
            return lambda *arguments: _TensorRecord(*arguments[:4])
        if module == "torch" and name in _STORAGE_DTYPES:
            return name
        if path in _IGNORED_GLOBALS:
            return lambda *_: _IgnoredObject()
        raise pickle.UnpicklingError(f"{path} is not allowed")

    def persistent_load(self, persistent_id: Any) -> str:
        _, storage_type, key, *_ = persistent_id
        self.dtypes[key] = _STORAGE_DTYPES[storage_type]
        return key


def read_legacy_state_dict(path: Path, entry: str) -> dict[str, Tensor]:
    """Return the state dict that the checkpoint stores under `entry`, on the CPU."""
    dtypes: dict[str, torch.dtype] = {}
    with path.open("rb") as file:

        def read_pickle() -> Any:
            unpickler = _RecordUnpickler(file)
            unpickler.dtypes = dtypes
            return unpickler.load()

        if read_pickle() != MAGIC_NUMBER:
            raise ValueError("it was not written by torch.save")
        _version, _system_info, checkpoint, storage_keys = (read_pickle() for _ in range(4))
        storages, file_size = {}, path.stat().st_size
        for key in storage_keys:
            byte_count = int.from_bytes(file.read(8), "little") * dtypes[key].itemsize
            if file.tell() + byte_count > file_size:
                raise EOFError("it is truncated")
            storages[key] = torch.frombuffer(bytearray(file.read(byte_count)), dtype=dtypes[key])
    return {
        name: storages[record.storage_key].as_strided(record.shape, record.strides, record.offset)
        for name, record in checkpoint[entry].items()
    }
