"""The metrics as a torchmetrics `Metric`, for the training loop of another project."""

import json
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from onocap.errors import InputError
from onocap.metrics.items import Item, create_items
from onocap.metrics.keys import resolve_metrics
from onocap.metrics.scoring import score_items


class CaptionScores(Metric):
    """Accumulate captions or onomatopoeia from all processes, and score them as one corpus.

    `metrics`, `tokenizer`, `sbert_model` and `sound_words` are those of `score_sets`. Other
    keyword arguments are passed to `torchmetrics.Metric`.
    """

    is_differentiable = False
    full_state_update = False

    # UTF-8 JSON Lines, because torchmetrics gathers only tensors. The dtype is the metric's, which
    # a process with no items contributes; every floating-point dtype represents a byte exactly.
    encoded_items: list[Tensor]

    def __init__(self, metrics: str | Sequence[str] = "fast", **options: Any) -> None:
        names = options.keys() & {"tokenizer", "sbert_model", "sound_words"}
        score_options = {name: options.pop(name) for name in names}
        super().__init__(**options)
        resolve_metrics(metrics, None)  # reject an unknown key before training starts
        self.metrics, self.score_options = metrics, score_options
        self.add_state("encoded_items", default=[], dist_reduce_fx="cat")

    def update(
        self,
        candidates: Sequence[str],
        references: Sequence[str | Sequence[str]],
        ids: Sequence[str | int] | Tensor | None = None,
        categories: Sequence[str] | None = None,
    ) -> None:
        """Add a batch. A repeated id counts once, which undoes `DistributedSampler`'s padding."""
        items = create_items(candidates, references)
        id_list = ids.tolist() if isinstance(ids, Tensor) else ids
        for name, values in ("ids", id_list), ("categories", categories):
            if values is not None and len(values) != len(items):
                raise InputError(f"{len(items)} candidates, but {len(values)} {name}")
        lines = []
        for index, item in enumerate(items):
            item_id = "" if id_list is None else str(id_list[index])
            category = None if categories is None else categories[index]
            lines.append(json.dumps(astuple(replace(item, id=item_id, category=category))) + "\n")
        encoded = list("".join(lines).encode())
        self.encoded_items.append(torch.tensor(encoded, dtype=self.dtype, device=self.device))

    def compute(self) -> dict[str, Tensor]:
        """Return each score, and `KEY_coverage` for a metric that can skip items."""
        encoded = dim_zero_cat(self.encoded_items) if len(self.encoded_items) else torch.empty(0)
        items: dict[tuple[str, str | None], Item] = {}
        for index, line in enumerate(encoded.byte().cpu().numpy().tobytes().splitlines()):
            item_id, candidate, references, category, _ = json.loads(line)
            item = Item(item_id or f"#{index}", candidate, tuple(references), category)
            if items.setdefault((item.id, category), item).references != item.references:
                raise InputError(f"id {item.id} is repeated with different references")
        if not items:
            return {}
        result = score_items(list(items.values()), self.metrics, **self.score_options)
        coverage = {f"{key}_coverage": value for key, value in result.coverage.items()}
        values = result.scores | coverage
        return {key: torch.tensor(value, dtype=torch.float64) for key, value in values.items()}
