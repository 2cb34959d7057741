"""Learning rate schedulers. Each starts with a linear warm-up, and is stepped after every batch.

`total_steps` is infinite if only `trainer.max_time` limits training.
"""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from onocap.config_validation import Fraction


def build_linear_scheduler(
    optimizer: Optimizer, total_steps: float, warmup_steps: float, decay: bool = True
) -> LambdaLR:
    def compute_multiplier(step: int) -> float:
        return min((step + 1) / warmup_steps, 2 * (1 - step / total_steps) if decay else 1, 1)

    return LambdaLR(optimizer, compute_multiplier)


def build_cosine_scheduler(
    optimizer: Optimizer, total_steps: float, warmup_steps: float, final_ratio: Fraction = 0.0
) -> LambdaLR:
    def compute_multiplier(step: int) -> float:
        if step < warmup_steps:
            return min((step + 1) / warmup_steps, 1)
        progress = (step - warmup_steps) / max(total_steps - warmup_steps, 1)
        return final_ratio + (1 - final_ratio) * (1 + math.cos(math.pi * progress)) / 2

    return LambdaLR(optimizer, compute_multiplier)


def build_inverse_sqrt_scheduler(optimizer: Optimizer, warmup_steps: float) -> LambdaLR:
    def compute_multiplier(step: int) -> float:
        return min((step + 1) / warmup_steps, math.sqrt(warmup_steps / (step + 1)))

    return LambdaLR(optimizer, compute_multiplier)
