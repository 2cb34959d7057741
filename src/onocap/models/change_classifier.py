"""A captioner that classifies the change and then fills a template, so the two always agree.

One network scores a pair and its reverse, and "quieter" is the reverse's "louder". Swapping the
clips therefore reverses every change, for any weights.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import batched
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from onocap.audio.batch import ClipBatch
from onocap.config_validation import BeamSize, Fraction, LayerCount, NonNegative, Size
from onocap.features.spectral_statistics import StatisticsFrontend
from onocap.models.anomaly_detector import AnomalyDetector
from onocap.models.base import IGNORE_INDEX, Hypothesis, NeuralModel
from onocap.models.change_detection import (
    ComparedClip,
    ComparisonInput,
    DetectedChange,
    DetectionResult,
)
from onocap.models.encoders.difference_encoder import DifferenceEncoder, compute_distance
from onocap.models.phoneme_decoder import PhonemeDecoder
from onocap.models.transfer import load_leading_blocks, select_target_rows
from onocap.text import delexicalization
from onocap.text.caption_parser import NONE, ChangeLabel
from onocap.text.kana import Phonemes
from onocap.text.rules import CURRENT_VERSION, RulesVersion
from onocap.text.targets import Target
from onocap.text.templates import CATEGORIES, CHANGES, REVERSED

OUTCOMES = (*CHANGES, NONE)
MIN_LOGIT = -30.0
PAIR_BATCH_SIZE = 128
EMPTY_CLIP_SCORE = 20.0
# These have one block of rows for each of `target_names`.
TARGET_INDEXED_WEIGHTS = (
    "classifier.2.weight",
    "classifier.2.bias",
    "change_embedding",
    "template_logits",
)


class ClassifierOutput(NamedTuple):
    """The result for B items, whose clips were compared as P pairs of windows."""

    logits: Tensor  # [B, targets, changes]: the log odds of each change against no change
    best_window_indices: Tensor  # [B, targets, changes]: the pair with the highest logit
    distances: Tensor  # [B]
    pair_embeddings: Tensor  # [P, 2, D]
    windows: Tensor  # [P, 2]: the index of each pair's window in its two clips


class ChangeClassifier(NeuralModel):
    """Each of `templates` has the keys `text`, `change`, and `category` (None if unnamed)."""

    clips_per_item = 2
    unsupported_target_reason = "unparsed"

    def __init__(
        self,
        frontend: StatisticsFrontend,
        encoder: DifferenceEncoder,
        target_names: Sequence[str],
        tokens: Sequence[str],
        templates: Sequence[Mapping[str, Any]],
        word_weight: NonNegative = 0.1,
        margins: Mapping[str, Mapping[str, float]] | None = None,
        temperature: Annotated[float, Field(ge=0.1, le=10)] = 1.0,
        layers: LayerCount = 1,
        heads: Size = 4,
        feed_forward: Size = 128,
        dropout: Fraction = 0.0,
        beams: BeamSize = 2,
        secondary_margin: NonNegative = 0.0,
        detector: AnomalyDetector | None = None,
        romaji_version: RulesVersion = CURRENT_VERSION,
    ) -> None:
        super().__init__(frontend, target_names)
        self.encoder, self.word_weight, self.temperature = encoder, word_weight, temperature
        self.secondary_margin, self.detector = secondary_margin, detector
        self.margins = nn.Buffer(_build_margins(margins or {}, target_names), persistent=False)
        size, output_size = 2 * encoder.size, len(target_names) * (len(CHANGES) // 2 + 1)
        self.classifier = nn.Sequential(
            nn.Linear(size, encoder.size), nn.GELU(), nn.Linear(encoder.size, output_size)
        )
        self.change_embedding = nn.Parameter(torch.randn(len(target_names), len(CHANGES), size))
        sizes = {"layers": layers, "heads": heads, "feed_forward": feed_forward}
        self.phoneme_decoder = PhonemeDecoder(tokens, size, beams, dropout=dropout, **sizes)
        self.templates = [template["text"] for template in templates]
        self.romaji_version = romaji_version
        self.template_indices = {text: index for index, text in enumerate(self.templates)}
        self.template_logits = nn.Parameter(torch.zeros(len(target_names), len(templates)))
        outcome_mask = torch.tensor([[t["change"] == name for t in templates] for name in OUTCOMES])
        category_mask = [[t["category"] in (None, n) for t in templates] for n in target_names]
        template_mask = torch.tensor(category_mask)[:, None] & outcome_mask
        self.template_mask = nn.Buffer(template_mask, persistent=False)
        reversals = torch.tensor([CHANGES.index(REVERSED[change]) for change in CHANGES])
        self.reversed_changes = nn.Buffer(reversals, persistent=False)

    @classmethod
    def build_vocabulary(cls, targets: Iterable[Target]) -> dict[str, Any]:
        captions = {target.get_structure() for target in targets}
        labels = dict(sorted({c.template: c.labels[0] for c in captions if c.template}.items()))
        for text, change in delexicalization.DEFAULT_TEMPLATES.items():
            labels.setdefault(text, ChangeLabel(None, change, None))
        phonemes = {phoneme for caption in captions for word in caption.words for phoneme in word}
        templates = [
            {"text": text, "change": label.change, "category": label.category}
            for text, label in labels.items()
        ]
        return {"tokens": sorted(phonemes), "templates": templates}

    def supports_target(self, target: Target, frame_count: int) -> bool:
        return bool(target.get_structure().labels)

    def load_parent_weights(self, parent: Self) -> None:
        state = parent.state_dict()
        for name in TARGET_INDEXED_WEIGHTS:
            state[name] = select_target_rows(state[name], parent.target_names, self.target_names)
        state["template_logits"] *= 1e-3  # the parent's wording only breaks ties
        load_leading_blocks(self, state)

    def fit_normalization(self, training_clips: Iterable[np.ndarray]) -> None:
        """The encoder reads differences in dB, which need no normalization."""

    def is_out_of_distribution(self, features: np.ndarray) -> bool:
        return False

    def forward(self, clips: ClipBatch) -> ClassifierOutput:
        output = self._classify(clips)
        return output._replace(logits=self.calibrate_logits(output.logits))

    def calibrate_logits(self, logits: Tensor) -> Tensor:
        """Changes are rarer in use than in training, and one change often resembles a second."""
        logits = (logits - self.margins) / self.temperature
        by_target = logits.amax(dim=2, keepdim=True)
        is_secondary = by_target < by_target.amax(dim=1, keepdim=True)
        return logits - self.secondary_margin * is_secondary

    def embed_pairs(self, clips: ClipBatch) -> tuple[Tensor, Tensor]:
        """Return outcome probabilities [B, targets, outcomes], and the changed sound [B, D].

        The probabilities are the mean of the raw ones, which miss fewer changes, and the
        calibrated ones. The embedding is that from which the onomatopoeia would be decoded.
        """
        output = self._classify(clips)
        logits = torch.stack([output.logits, self.calibrate_logits(output.logits)])
        names, changes = torch.unravel_index(logits[1].flatten(1).argmax(dim=1), logits.shape[2:])
        items = torch.arange(len(names), device=names.device)
        sounds = self._embed_sounds(output, (items, names, changes, torch.zeros_like(items)))
        return compute_log_probs(logits).exp().mean(0), self.phoneme_decoder.memory(sounds).flatten(
            1
        )

    def encode_targets(self, targets: Sequence[Target]) -> list[list[int]]:
        """Encode one row for each change label, and another for a caption's second word.

        A row is [target, outcome, 1 / weight, template, word position, *phonemes].
        """
        rows = []
        for target in targets:
            labels, words, template = target.get_structure()
            divisor = len(labels) * sum(other.name == target.name for other in targets)
            template_index = self.template_indices.get(template, IGNORE_INDEX)
            encoded_words = list(map(self.phoneme_decoder.encode_word, words))
            first, *others = encoded_words or [[IGNORE_INDEX]]
            for label in labels:  # only a caption with one label has words or a template
                key = [self.target_names.index(target.name), OUTCOMES.index(label.change)]
                rows.append([*key, divisor, template_index, 0, *first])
                rows += [[*key, IGNORE_INDEX, IGNORE_INDEX, 1, *second] for second in others]
        return rows

    def compute_loss(self, clips: ClipBatch, targets: Tensor) -> Tensor:
        output, rows = self._classify(clips), targets.flatten(0, 1)
        items = torch.arange(len(rows), device=rows.device) // targets.shape[1]
        names, outcomes, divisors, templates, positions = rows[:, :5].clamp(min=0).unbind(1)
        weights = (divisors > 0) / divisors.clamp(min=1)
        change_loss = -(compute_log_probs(output.logits)[items, names, outcomes] * weights).sum()
        template_log_probs = self._mask_template_logits().log_softmax(dim=2).clamp(min=MIN_LOGIT)
        has_template = rows[:, 3] != IGNORE_INDEX
        template_loss = -(template_log_probs[names, outcomes, templates] * has_template).sum()
        changes = outcomes.clamp(max=len(CHANGES) - 1)  # "no change" has no phonemes to predict
        embeddings = self._embed_sounds(output, (items, names, changes, positions))
        phoneme_loss = self.phoneme_decoder.compute_loss(embeddings, rows[:, 5:])
        return (change_loss + self.word_weight * (phoneme_loss + template_loss)) / len(targets)

    def supports_cuda_graph(self, clips: ClipBatch, targets: Tensor) -> bool:
        return clips.features.shape[2] == 1  # several windows are matched on the host

    def predict(
        self, clips: ClipBatch, target_name: str, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        output, name = self(clips), self.target_names.index(target_name)
        rows = [(item, name) for item in range(len(output.logits))]
        captions = self._decode_captions(output, rows, output.logits[:, name], n_best)
        return [[Hypothesis(text, outcome.confidence) for text, outcome in row] for row in captions]

    def detect_changes(self, inputs: Sequence[ComparisonInput]) -> list[DetectionResult]:
        return [self._detect_in_query(*comparison) for comparison in inputs]

    def render_caption(
        self, target_name: str, outcome: str, words: Sequence[Phonemes] = ()
    ) -> tuple[str, str | None]:
        """Return the caption in the stored template, and its first onomatopoeia."""
        templates = self._select_templates()[self.target_names.index(target_name)]
        return self._fill_template(templates[OUTCOMES.index(outcome)], words)

    def decode_change(
        self, output: ClassifierOutput, target: int, change: int, logits: Tensor
    ) -> tuple[str, DetectedChange]:
        """Caption a given change of the first item, with its probability under `logits`."""
        (words,), name = (
            self._decode_words(output, [(0, target, change)]),
            self.target_names[target],
        )
        caption, word = self.render_caption(name, CHANGES[change], words)
        probability = float(compute_log_probs(logits)[change].exp())
        return caption, DetectedChange(name, CHANGES[change], word, probability)

    def _detect_in_query(
        self, references: tuple[ComparedClip, ...], query: ComparedClip
    ) -> DetectionResult:
        output = _compare_clips(self, references, query)
        # The distance dominates the score while no change is probable, and the logits otherwise.
        scores = output.distances - compute_log_probs(output.logits)[..., -1].sum(dim=1) / 4
        nearest, logits = int(scores.argmin()), output.logits[0]
        if references[nearest].is_empty or query.is_empty:
            return self._describe_empty_pair(nearest, references[nearest], query)
        if len(references) > 1:
            # A change must exceed the variation among the references, and differ from all of them.
            excess = output.logits.quantile(0.5, dim=0) - _compute_baseline_logits(self, references)
            logits = excess.minimum(output.logits.logsumexp(dim=2, keepdim=True).amin(dim=0))
        rows = [(nearest, name) for name in range(len(self.target_names))]
        best = [caption for (caption,) in self._decode_captions(output, rows, logits, n_best=1)]
        captions = {outcome.category: text for text, outcome in best}
        changes = [outcome for _, outcome in best if outcome.change != NONE]
        return DetectionResult(nearest, captions, changes, float(scores[nearest]))

    def _describe_empty_pair(
        self, reference_index: int, reference: ComparedClip, query: ComparedClip
    ) -> DetectionResult:
        """Apply a rule, since empty clips are absent from the training data."""
        category = self.target_names[0]
        captions = {name: self.render_caption(name, NONE)[0] for name in self.target_names}
        if reference.is_empty and query.is_empty:
            return DetectionResult(reference_index, captions, [], 0.0)
        change, clip = ("appeared", query) if reference.is_empty else ("disappeared", reference)
        captions[category], word = self.render_caption(category, change, [clip.estimate_word()])
        changes = [DetectedChange(category, change, word, 1.0)]
        return DetectionResult(reference_index, captions, changes, EMPTY_CLIP_SCORE)

    def _decode_captions(
        self, output: ClassifierOutput, rows: list[tuple[int, int]], logits: Tensor, n_best: int
    ) -> list[list[tuple[str, DetectedChange]]]:
        """Return the `n_best` captions, with their outcomes, for each row of `logits`.

        `rows` gives each row's item index in `output`, and its target index.
        """
        best = compute_log_probs(logits).exp().topk(min(n_best, len(OUTCOMES)))
        outcomes = best.indices.tolist()
        keys = [(*row, n) for row, top in zip(rows, outcomes, strict=True) for n in top]
        templates, words = self._select_templates(), self._decode_words(output, keys)
        windows = output.windows[output.best_window_indices.cpu()].tolist()
        captions, probabilities = [], best.values.flatten().tolist()
        for (item, name, n), phonemes, probability in zip(keys, words, probabilities, strict=True):
            text, word = self._fill_template(templates[name][n], phonemes)
            category, change = self.target_names[name], OUTCOMES[n]
            location = () if change == NONE else tuple(windows[item][name][n])
            captions.append((text, DetectedChange(category, change, word, probability, location)))
        return list(map(list, batched(captions, best.values.shape[1])))

    def _decode_words(
        self, output: ClassifierOutput, keys: Sequence[tuple[int, int, int]]
    ) -> list[list[Phonemes]]:
        """Return the onomatopoeia for each key: the indices of an item, a target and an outcome."""
        counts = [delexicalization.count_word_slots(OUTCOMES[outcome]) for _, _, outcome in keys]
        slots = [(*key, n) for key, count in zip(keys, counts, strict=True) for n in range(count)]
        if not slots:
            return [[] for _ in keys]
        indices = torch.tensor(slots, device=output.logits.device).unbind(1)
        words = iter(self.phoneme_decoder(self._embed_sounds(output, indices)))
        return [[next(words) for _ in range(count)] for count in counts]

    def _fill_template(self, template: str, words: Sequence[Phonemes]) -> tuple[str, str | None]:
        """Return the caption, and its first onomatopoeia in the template's script."""
        text, spellings = delexicalization.fill_template(template, words, self.romaji_version)
        return text, next(iter(spellings), None)

    def _select_templates(self) -> list[list[str]]:
        """Return the most probable template for each target and outcome."""
        indices = self._mask_template_logits().argmax(dim=2).tolist()
        return [[self.templates[index] for index in row] for row in indices]

    def _classify(self, clips: ClipBatch) -> ClassifierOutput:
        lengths, device = clips.lengths.tolist(), clips.features.device
        windows = list(map(_match_windows, clips.features, lengths))
        sizes = list(map(len, windows))
        pairs = clips.features[:, :, 0]
        if max(sizes) > 1:
            items = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
            pairs = clips.features[items[:, None], torch.arange(2), torch.cat(windows)]
        embeddings = torch.cat([self.encoder(chunk) for chunk in pairs.split(PAIR_BATCH_SIZE)])
        is_identical = (pairs[:, 0] == pairs[:, 1]).all(dim=1)[:, None, None]
        logits = self._compute_logits(embeddings).masked_fill(is_identical, MIN_LOGIT)
        distances = pairs.new_zeros(len(pairs)) if self.training else compute_distance(pairs)
        best_indices = torch.arange(len(pairs), device=device)[:, None, None].expand_as(logits)
        if max(sizes) > 1:
            by_item, offsets = logits.split(sizes), np.cumsum([0, *sizes[:-1]]).tolist()
            best_indices = torch.stack(
                [offset + item.argmax(0) for offset, item in zip(offsets, by_item, strict=True)]
            )
            logits = torch.stack(list(map(_pool_windows, by_item, lengths)))
            distances = torch.stack([item.mean() for item in distances.split(sizes)])
        return ClassifierOutput(logits, best_indices, distances, embeddings, torch.cat(windows))

    def _compute_logits(self, embeddings: Tensor) -> Tensor:
        both_orders = torch.cat([embeddings, embeddings.flip(1)], dim=2)
        logits = self.classifier(both_orders).float().unflatten(2, (len(self.target_names), -1))
        # CHANGES lists each change beside its reverse, and ends with the symmetric "changed".
        directed = logits[..., :-1].permute(0, 2, 3, 1).flatten(2)
        return torch.cat([directed, logits[..., -1:].mean(dim=1)], dim=2)

    def _mask_template_logits(self) -> Tensor:
        """Return logits [targets, outcomes, templates], with -1e4 outside `template_mask`."""
        return self.template_logits[:, None].masked_fill(~self.template_mask, -1e4)

    def _embed_sounds(self, output: ClassifierOutput, indices: Sequence[Tensor]) -> Tensor:
        """Embed each sound in the order that ends in its clip: "disappeared" as "appeared"."""
        items, names, changes, positions = indices
        is_reversed = (changes != CHANGES.index("appeared")) & (positions == 0)
        order = torch.stack([is_reversed, ~is_reversed], dim=1).long()
        pairs = output.best_window_indices[items, names, changes]
        directed = torch.where(is_reversed, self.reversed_changes[changes], changes)
        embeddings = output.pair_embeddings[pairs[:, None], order].flatten(1)
        return embeddings + self.change_embedding[names, directed]


def compute_log_probs(logits: Tensor) -> Tensor:
    """Convert logits [..., changes] to the log-probabilities of all `OUTCOMES`."""
    return F.pad(logits, (0, 1)).log_softmax(dim=-1)


def _compare_clips(
    model: ChangeClassifier, references: Sequence[ComparedClip], query: ComparedClip
) -> ClassifierOutput:
    clips = ClipBatch.pad([[reference.features, query.features] for reference in references])
    return model(clips.to(model.mean.device))


@lru_cache(maxsize=8)
def _compute_baseline_logits(model: ChangeClassifier, clips: tuple[ComparedClip, ...]) -> Tensor:
    """Return the maximum leave-one-out logits [targets, changes] among normal `clips`."""
    folds = (([clip for clip in clips if clip is not held_out], held_out) for held_out in clips)
    logits = [_compare_clips(model, others, held_out).logits for others, held_out in folds]
    return torch.stack(logits).quantile(0.5, dim=1).amax(dim=0).clamp(min=0)


def _build_margins(margins: Mapping[str, Mapping[str, float]], names: Sequence[str]) -> Tensor:
    """Return [targets, changes]. A change has the same margin as its reverse, for symmetry."""
    table = torch.zeros(len(CATEGORIES), len(CHANGES))
    for category, category_margins in margins.items():
        for change, margin in category_margins.items():
            columns = [CHANGES.index(change), CHANGES.index(REVERSED[change])]
            table[CATEGORIES.index(category), columns] = margin
    return table[[CATEGORIES.index(name) for name in names]]


def _match_windows(clips: Tensor, lengths: list[int]) -> Tensor:
    """Pair each window of `before` with its nearest in `after`, and then the reverse."""
    if lengths == [1, 1]:
        return torch.zeros(1, 2, dtype=torch.long)
    before, after = (clip[:length] for clip, length in zip(clips, lengths, strict=True))
    distances = torch.cdist(before, after, compute_mode="donot_use_mm_for_euclid_dist").cpu()
    forward = torch.stack([torch.arange(len(before)), distances.argmin(dim=1)], dim=1)
    backward = torch.stack([distances.argmin(dim=0), torch.arange(len(after))], dim=1)
    return torch.cat([forward, backward])


def _pool_windows(logits: Tensor, lengths: list[int]) -> Tensor:
    """Pool "appeared" and "disappeared" by log-mean-exp, and the other changes by the median."""
    if len(logits) == 1:
        return logits[0]
    before, after = logits.split(lengths)
    in_any_window = [
        side[..., CHANGES.index(change)].logsumexp(dim=0) - np.log(len(side))
        for side, change in ((after, "appeared"), (before, "disappeared"))
    ]
    return torch.cat([torch.stack(in_any_window, 1), logits[..., 2:].quantile(0.5, dim=0)], dim=1)
