import json
import subprocess
import sys

import pytest
import torch

from onocap.errors import InputError
from onocap.metrics import score
from onocap.metrics.torchmetrics import CaptionScores

CANDIDATES = [
    'A "kon" sound appeared.',
    "The ブーン sound got louder.",
    "",
    "It stopped.",
    "No change.",
]
REFERENCES = [
    ['A "kan" sound appeared.', "add a knock"],
    ['The "buun" sound became quieter.'],
    ["A fan hums."],
    ["The hum is gone."],
    ["There was no change."],
]


def get_expected_scores():
    result = score(CANDIDATES, REFERENCES, "fast")
    return result.scores | {"mper_coverage": 2 / 5, "change_f1_coverage": 4 / 5}


def test_batches_score_as_one_corpus_and_reset_clears_them():
    metric = CaptionScores().set_dtype(torch.bfloat16)
    metric.update(["stale"], ["batch"])
    metric.reset()
    metric.update(CANDIDATES[:3], REFERENCES[:3], ids=torch.arange(3))
    metric.update(CANDIDATES[2:], REFERENCES[2:], ids=[2, 3, 4])
    assert {key: value.item() for key, value in metric.compute().items()} == get_expected_scores()


def test_invalid_arguments_are_rejected():
    with pytest.raises(InputError, match="unknown metric"):
        CaptionScores("blue")
    with pytest.raises(InputError, match="1 candidates, but 2 ids"):
        CaptionScores().update(["a"], ["a"], ids=[1, 2])


# The first corpus is padded by DistributedSampler; in the second, rank 1 has no items.
LIGHTNING_SCRIPT = """
import json, sys
from pytorch_lightning import LightningModule, Trainer
from torch.utils.data import DataLoader
from onocap.metrics.torchmetrics import CaptionScores

candidates, references = json.loads(sys.argv[1])

class Module(LightningModule):
    def __init__(self):
        super().__init__()
        self.padded, self.uneven = CaptionScores(), CaptionScores()

    def validation_step(self, ids, batch_index):
        self.padded.update([candidates[i] for i in ids], [references[i] for i in ids], ids)
        if self.global_rank == batch_index == 0:
            self.uneven.update(candidates, references)

    def on_validation_epoch_end(self):
        self.log_dict(self.padded.compute())
        self.log("uneven", self.uneven.compute()["cider"])

trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", logger=False)
[scores] = trainer.validate(Module(), DataLoader(range(5), batch_size=2), verbose=False)
if trainer.is_global_zero:
    json.dump(scores, open("scores.json", "w"))
"""


@pytest.mark.slow
def test_two_lightning_processes_score_as_one(tmp_path):
    (tmp_path / "loop.py").write_text(LIGHTNING_SCRIPT)
    command = [sys.executable, "loop.py", json.dumps([CANDIDATES, REFERENCES])]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)
    expected = get_expected_scores()
    actual = json.loads((tmp_path / "scores.json").read_text())
    assert actual == pytest.approx(expected | {"uneven": expected["cider"]})
