"""The transcriber of Miyazaki et al. 2018: a BLSTM with projection layers, trained by CTC."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from onocap.audio.batch import ClipBatch
from onocap.config_validation import LayerCount, NonNegative, Size
from onocap.features.base import FrontEnd
from onocap.models.base import IGNORE_INDEX, Heatmap, Hypothesis, NeuralModel
from onocap.models.decoding import ctc
from onocap.models.layers.lstm import ProjectedBlstm
from onocap.text.targets import Target
from onocap.text.vocabulary import Vocabulary


class BlstmCtc(NeuralModel):
    clips_per_item = 1

    def __init__(
        self,
        frontend: FrontEnd,
        target_names: Sequence[str],
        tokens: Sequence[str],
        layers: LayerCount = 3,
        cells: Size = 512,
        projection: Size = 256,
        initial_scale: float | None = None,
        max_frames: Size = 350,
        output_scale: NonNegative | None = None,
    ) -> None:
        super().__init__(frontend, target_names)
        self.max_frames = max_frames
        self.vocabulary = Vocabulary(["<blank>"], tokens)
        self.blstm = ProjectedBlstm(frontend.size, cells, projection, layers)
        self.output = nn.Linear(2 * projection, len(self.vocabulary))
        if initial_scale is None:
            self.blstm.init_weights()
        else:
            for parameter in self.parameters():
                nn.init.uniform_(parameter, -initial_scale, initial_scale)
        if output_scale is not None:
            for parameter in self.output.parameters():
                nn.init.uniform_(parameter, -output_scale, output_scale)

    def forward(self, clips: ClipBatch) -> Tensor:
        """Return the log-probabilities [B, T, V] of the blank and of each phoneme."""
        hidden = self.blstm(self.normalize_features(clips)[:, 0], clips.lengths[:, 0])
        return self.output(hidden).float().log_softmax(dim=2)

    def supports_target(self, target: Target, frame_count: int) -> bool:
        return ctc.count_required_frames(self.tokenize(target.text)) <= frame_count

    def encode_targets(self, targets: Sequence[Target]) -> list[list[int]]:
        return [self.vocabulary.encode(self.tokenize(target.text)) for target in targets]

    def compute_loss(self, clips: ClipBatch, targets: Tensor) -> Tensor:
        """Return the negative log-likelihood per word."""
        is_word = targets[..., 0] != IGNORE_INDEX
        likelihoods = ctc.compute_log_likelihoods(self(clips), clips.lengths[:, 0], targets)
        return -(likelihoods * is_word).sum() / is_word.sum().clamp(min=1)

    def predict(
        self, clips: ClipBatch, target_name: str, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        """Return the best path's word, as in the paper, then the most probable other words."""
        results = []
        for padded, length in zip(self(clips).cpu(), clips.lengths, strict=True):
            log_probs = padded[: int(length)]
            alternatives = ctc.prefix_search(log_probs, 2 * n_best) if n_best > 1 else []
            words = list(dict.fromkeys([ctc.decode_best_path(log_probs), *alternatives]))
            rows = [torch.tensor([*word, IGNORE_INDEX]) for word in words]
            encoded = pad_sequence(rows, batch_first=True, padding_value=IGNORE_INDEX)
            likelihoods = ctc.compute_log_likelihoods(log_probs[None], length, encoded[None])[0]
            texts = [" ".join(self.vocabulary.decode(word)) for word in words]
            first, *others = map(Hypothesis, texts, likelihoods.exp().tolist())
            results.append([first, *sorted(others, key=lambda other: -other.probability)][:n_best])
        return results

    def get_heatmaps(self, clips: ClipBatch) -> list[Heatmap]:
        probabilities = self(clips)[0].exp().cpu()
        indices = list(dict.fromkeys([ctc.BLANK, *ctc.decode_best_path(probabilities)]))
        symbols = self.vocabulary.decode(indices)
        return [Heatmap("CTC alignment", probabilities[:, indices].numpy(), symbols)]
