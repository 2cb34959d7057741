"""Copying a parent model's tensors into a model with a larger vocabulary or other targets."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from onocap.errors import InputError


def load_leading_blocks(model: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Load `state` into the start of each tensor. The rows of new tokens are left unchanged."""
    tensors = model.state_dict()
    for name, source in state.items():
        shape = tensors[name].shape
        if len(shape) != source.dim() or any(map(int.__lt__, shape, source.shape)):
            shapes = f"{list(source.shape)} in the parent, and {list(shape)} in this model"
            raise InputError(f"init_from: {name} has the shape {shapes}")
        tensors[name][tuple(map(slice, source.shape))] = source


def select_target_rows(tensor: Tensor, parent_names: Sequence[str], names: Sequence[str]) -> Tensor:
    """Reorder the blocks of rows, one per parent name, for `names`. A new name gets their mean."""
    blocks = tensor.unflatten(0, (len(parent_names), -1))
    by_name = dict(zip(parent_names, blocks, strict=True))
    return torch.cat([by_name.get(name, blocks.mean(dim=0)) for name in names])
