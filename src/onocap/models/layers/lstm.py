"""PyTorch's bidirectional LSTM with projection, with faster passes on a CPU.

PyTorch's CPU kernel leaves each time step to autograd, which adds a weight gradient per step.
Here both directions advance together over packed frames, the time loop contains only the
recurrence, and each weight's gradient is one large matrix product.
"""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

aten = torch.ops.aten


class ProjectedBlstm(nn.LSTM):
    def __init__(self, input_size: int, hidden_size: int, proj_size: int, num_layers: int) -> None:
        options = {"batch_first": True, "bidirectional": True, "proj_size": proj_size}
        super().__init__(input_size, hidden_size, num_layers, **options)

    @torch.no_grad()
    def init_weights(self) -> None:
        """Preserve the activations' variance, which PyTorch's default shrinks in every layer."""
        for w_input, w_hidden, bias, _, w_projection in self.all_weights:
            for weight, gain in (w_input, 1.0), (w_hidden, 0.5), (w_projection, 3.0):
                weight.normal_(0, gain / weight.shape[1] ** 0.5)
            bias.chunk(4)[1].add_(1)  # the forget gate starts open

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:  # type: ignore[override]
        """Map frames [B, T, F] to [B, T, 2·proj_size], with zeros at padding."""
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        # cuDNN stays in fp32, so that neither the cell state nor tiny gradients are rounded.
        with torch.autocast("cuda", enabled=False):
            packed = self._run_on_cpu(packed) if x.is_cpu else super().forward(packed)[0]
        return pad_packed_sequence(packed, batch_first=True, total_length=x.shape[1])[0]

    def _run_on_cpu(self, packed: PackedSequence) -> PackedSequence:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        x, batch_sizes = packed.data.to(dtype), packed.batch_sizes.tolist()
        reversal = _compute_reversal(packed.batch_sizes)
        with torch.autocast("cpu", enabled=False):
            for layer in range(self.num_layers):
                w_input, w_hidden, bias_input, bias_hidden, w_projection = (
                    torch.stack(pair).to(dtype)
                    for pair in zip(*self.all_weights[2 * layer : 2 * layer + 2], strict=True)
                )
                inputs = torch.stack([x, x.index_select(0, reversal)])
                gates = torch.baddbmm((bias_input + bias_hidden)[:, None], inputs, w_input.mT)
                forward, backward = _Recurrence.apply(gates, w_hidden, w_projection, batch_sizes)
                x = torch.cat([forward, backward.index_select(0, reversal)], dim=1)
        return PackedSequence(x, *packed[1:])


def _compute_reversal(batch_sizes: Tensor) -> Tensor:
    """Return the order of packed frames that reverses every sequence."""
    is_present = torch.arange(int(batch_sizes[0])) < batch_sizes[:, None]
    time, sequence = is_present.nonzero(as_tuple=True)
    offsets = batch_sizes.cumsum(0) - batch_sizes
    return offsets[is_present.sum(dim=0)[sequence] - 1 - time] + sequence


def _get_step_slices(batch_sizes: list[int]) -> list[slice]:
    ends = accumulate(batch_sizes)
    return [slice(end - size, end) for end, size in zip(ends, batch_sizes, strict=True)]


class _Recurrence(torch.autograd.Function):
    """From the input's gate terms [2, N, 4·H] to outputs [2, N, P]; axis 0 is the direction."""

    @staticmethod
    def forward(
        ctx: Any, gates: Tensor, w_hidden: Tensor, w_projection: Tensor, batch_sizes: list[int]
    ) -> Tensor:
        _, proj_size, hidden_size = w_projection.shape
        gates = gates.detach()  # overwritten with the activations; the caller does not reuse it
        outputs, previous_outputs = gates.new_empty(2, 2, gates.shape[1], proj_size)
        hiddens = gates.new_empty(2, gates.shape[1], hidden_size)
        output = gates.new_zeros(2, batch_sizes[0], proj_size)
        # The cell state accumulates over many steps, so it is never rounded to 16 bits.
        cell_dtype = torch.promote_types(gates.dtype, torch.float32)
        cell = torch.zeros(2, batch_sizes[0], hidden_size, dtype=cell_dtype)
        states = []
        for step, size in zip(_get_step_slices(batch_sizes), batch_sizes, strict=True):
            output, previous_cell = output[:, :size], cell[:, :size]
            previous_outputs[:, step] = output
            step_gates = gates[:, step].add_(output @ w_hidden.mT)
            input_gate, forget_gate, candidate, output_gate = step_gates.chunk(4, dim=2)
            step_gates[..., : 2 * hidden_size].sigmoid_()
            candidate.tanh_()
            output_gate.sigmoid_()
            cell = (forget_gate * previous_cell).add_(input_gate * candidate)
            tanh_cell = cell.to(gates.dtype).tanh()
            hiddens[:, step] = hidden = output_gate * tanh_cell
            outputs[:, step] = output = hidden @ w_projection.mT
            states.append((previous_cell, tanh_cell))
        ctx.save_for_backward(w_hidden, w_projection, gates, hiddens, previous_outputs)
        ctx.batch_sizes, ctx.states = batch_sizes, states
        return outputs

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        w_hidden, w_projection, gates, hiddens, previous_outputs = ctx.saved_tensors
        d_outputs, d_gates = d_outputs.clone(), torch.empty_like(gates)
        d_cells = torch.zeros_like(ctx.states[0][0])
        d_recurrent = d_outputs[:, :0]
        for step, (previous_cell, tanh_cell) in zip(
            reversed(_get_step_slices(ctx.batch_sizes)), reversed(ctx.states), strict=True
        ):
            d_output = d_outputs[:, step]
            d_output[:, : d_recurrent.shape[1]] += d_recurrent
            d_hidden = d_output.contiguous() @ w_projection
            input_gate, forget_gate, candidate, output_gate = gates[:, step].chunk(4, dim=2)
            d_cell = d_cells[:, : tanh_cell.shape[1]]
            d_cell += aten.tanh_backward(d_hidden * output_gate, tanh_cell)
            d_rounded = d_cell.to(gates.dtype)
            d_gates[:, step] = d_step_gates = torch.cat(
                [
                    aten.sigmoid_backward(d_rounded * candidate, input_gate),
                    aten.sigmoid_backward(d_rounded * previous_cell.to(gates.dtype), forget_gate),
                    aten.tanh_backward(d_rounded * input_gate, candidate),
                    aten.sigmoid_backward(d_hidden * tanh_cell, output_gate),
                ],
                dim=2,
            )
            d_cell *= forget_gate
            d_recurrent = d_step_gates @ w_hidden
        return d_gates, d_gates.mT @ previous_outputs, d_outputs.mT @ hiddens, None
