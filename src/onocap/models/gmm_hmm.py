"""The baseline of Miyazaki et al. 2018: phoneme GMM-HMMs over MFCCs, with a syllable grammar.

Each unit (a phoneme, or silence) is a left-to-right HMM. Viterbi training starts from a uniform
segmentation of each event, and alternates re-estimation and forced alignment.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field
from rapidfuzz.distance import Levenshtein
from threadpoolctl import threadpool_limits
from torch import nn

from onocap.audio.batch import ClipBatch
from onocap.config_validation import Size
from onocap.errors import InputError
from onocap.features.base import FrontEnd
from onocap.models.base import Hypothesis, LabelledClips, NonGradientModel
from onocap.models.decoding.viterbi import StateGraph, ViterbiPath, decode_viterbi
from onocap.text.phonotactics import classify_phoneme
from onocap.text.targets import Target
from onocap.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

SILENCE = 0
VARIANCE_FLOOR = 0.02  # of normalized features
INSERTION_PENALTIES = (0, 5, 10, 20, 30, 45, 70, 100, 150, 250)  # in nats per phoneme
DEFAULT_INSERTION_PENALTY = 30  # without validation data
# The matrix products are so small that BLAS threads would mostly synchronize.
use_single_thread = threadpool_limits.wrap(limits=1, user_api="blas")


class GmmHmm(NonGradientModel):
    clips_per_item = 1
    max_frames = 3000

    def __init__(
        self,
        frontend: FrontEnd,
        target_names: Sequence[str],
        tokens: Sequence[str],
        states: Annotated[int, Field(ge=1, le=32)] = 2,
        mixtures: Size = 8,
        iterations: int = 10,
    ) -> None:
        super().__init__(frontend, target_names)
        self.vocabulary = Vocabulary(["<silence>"], tokens)
        self.states_per_unit, self.iterations = states, iterations
        self.grammar_units = [*range(len(self.vocabulary)), SILENCE]  # the last is a pause
        shape = len(self.vocabulary) * states, mixtures, frontend.size
        self.means = nn.Parameter(torch.zeros(shape), requires_grad=False)
        self.variances = nn.Parameter(torch.ones(shape), requires_grad=False)
        self.weights = nn.Parameter(torch.zeros(shape[:2]), requires_grad=False)
        self.self_loop_probability = nn.Parameter(torch.full(shape[:1], 0.7), requires_grad=False)
        self.penalty = nn.Buffer(torch.tensor(float(DEFAULT_INSERTION_PENALTY)))

    def load_parent_weights(self, parent: Self) -> None:
        raise InputError(
            "init_from: a gmm_hmm model cannot be fine-tuned; train it on all the data"
        )

    def supports_target(self, target: Target, frame_count: int) -> bool:
        return len(target.text.split()) * self.states_per_unit <= frame_count

    @use_single_thread
    def fit_parameters(self, train: LabelledClips, validation: LabelledClips) -> dict[str, Any]:
        self.cpu()
        examples = [
            (self._normalize(clip[: self.max_frames]), tuple(self.vocabulary.encode(word.split())))
            for clip, words in train
            for word in words
        ]
        frames = np.concatenate([clip for clip, _ in examples])
        alignments: Sequence[np.ndarray] = [self._align_uniformly(*example) for example in examples]
        self.weights[:, 0] = 1
        history = []
        for iteration in range(1, self.iterations + 1):
            self._reestimate_parameters(frames, alignments, split_components=iteration > 1)
            log_scores, alignments = zip(*self._align_examples(examples), strict=True)
            loss = -sum(log_scores) / len(frames)
            log.info("Iteration %d of %d: loss per frame %.3f", iteration, self.iterations, loss)
            history.append({"epoch": iteration, "train_loss": loss})
        if validation:
            self.penalty.fill_(self._select_penalty(validation))
        return {"steps": len(history), "insertion_penalty": float(self.penalty), "history": history}

    @use_single_thread
    def predict(
        self, clips: ClipBatch, target_name: str, n_best: int = 1
    ) -> list[list[Hypothesis]]:
        """Return the word of the best path. There are no alternatives, so its probability is 1."""
        rows = zip(clips.features[:, 0].cpu().numpy(), clips.lengths[:, 0].tolist(), strict=True)
        emissions = (self._compute_emissions(self._normalize(row[:length])) for row, length in rows)
        words = self._decode_words(emissions, float(self.penalty))
        return [[Hypothesis(" ".join(word), 1.0)] for word in words]

    def _normalize(self, clip: np.ndarray) -> np.ndarray:
        return (clip.astype(np.float32) - self.mean.cpu().numpy()) / self.std.cpu().numpy()

    def _score_components(self, frames: np.ndarray, states: Any) -> np.ndarray:
        """Return log(weight · density) [T, states, mixtures]."""
        parameters = self.means, self.variances, self.weights
        means, variances, weights = (tensor.cpu().numpy()[states] for tensor in parameters)
        normalizers = 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(2)
        coefficients = np.concatenate([means / variances, -0.5 / variances], axis=2)
        scores = np.tensordot(np.hstack([frames, frames**2]), coefficients, (1, 2))
        return scores + (np.log(weights + 1e-30) - normalizers)

    def _compute_emissions(self, frames: np.ndarray, states: Any = slice(None)) -> np.ndarray:
        """Return log-likelihoods [T, states]."""
        return torch.from_numpy(self._score_components(frames, states)).logsumexp(dim=2).numpy()

    def _get_states(self, units: Sequence[int]) -> np.ndarray:
        first_states = np.array(units)[:, None] * self.states_per_unit
        return (first_states + np.arange(self.states_per_unit)).ravel()

    def _align_uniformly(self, clip: np.ndarray, word: Sequence[int]) -> np.ndarray:
        """Assign low-energy frames to silence, and divide the others evenly among the states."""
        energy = clip[:, 0]
        is_active = energy >= energy.min() + 0.3 * np.ptp(energy)
        alignment, states = np.arange(len(clip)) % self.states_per_unit, self._get_states(word)
        alignment[is_active] = states[np.arange(is_active.sum()) * len(states) // is_active.sum()]
        return alignment

    def _align_examples(
        self, examples: Sequence[tuple[np.ndarray, tuple[int, ...]]]
    ) -> Iterator[ViterbiPath]:
        """Yield the forced alignment of each (clip, word), in the model's state indices."""
        build_graph = cache(self._build_word_graph)

        def prepare_input(clip: np.ndarray, word: tuple[int, ...]) -> tuple[StateGraph, np.ndarray]:
            graph, states = build_graph(word)
            unique_states, inverse = np.unique(states, return_inverse=True)
            return graph, self._compute_emissions(clip, unique_states)[:, inverse]

        paths = decode_viterbi(prepare_input(*example) for example in examples)
        for (_, word), path in zip(examples, paths, strict=True):
            yield path._replace(states=build_graph(word)[1][path.states])

    def _reestimate_parameters(
        self, frames: np.ndarray, alignments: Sequence[np.ndarray], split_components: bool
    ) -> None:
        """Run two EM steps on each state's mixture, after optionally splitting its components."""
        states = np.concatenate(alignments)
        self_loops = np.concatenate([path[1:][path[1:] == path[:-1]] for path in alignments])
        for state in np.unique(states):
            samples, self_loop_count = frames[states == state], int((self_loops == state).sum())
            self.self_loop_probability[state] = (self_loop_count + 1) / (len(samples) + 2)
            parameters = self.means, self.variances, self.weights
            means, variances, weights = (tensor.numpy()[state] for tensor in parameters)
            size = np.count_nonzero(weights)
            if split_components and 2 * size <= min(len(weights), len(samples) // 20):
                shift = 0.2 * np.sqrt(variances[:size])
                means[: 2 * size] = np.concatenate([means[:size] + shift, means[:size] - shift])
                variances[size : 2 * size] = variances[:size]
                weights[: 2 * size] = np.tile(weights[:size] / 2, 2)
                size *= 2
            for _ in range(2):
                scores = self._score_components(samples, [state])[:, 0, :size]
                posteriors = torch.from_numpy(scores).softmax(dim=1).numpy()
                counts = posteriors.sum(axis=0)[:, None] + 1  # a pseudo-count from N(0, 1)
                weights[:size] = counts[:, 0] / counts.sum()
                means[:size] = posteriors.T @ samples / counts
                mean_squares = (posteriors.T @ samples**2 + 1) / counts
                variances[:size] = np.maximum(mean_squares - means[:size] ** 2, VARIANCE_FLOOR)

    def _expand_graph(
        self, units: Sequence[int], initial: np.ndarray, weights: np.ndarray, is_final: np.ndarray
    ) -> StateGraph:
        """Expand the transition `weights` between `units` into a graph of their states."""
        loops = self.self_loop_probability.cpu().numpy()[self._get_states(units)].astype(np.float64)
        first, last = np.eye(self.states_per_unit)[[0, -1]]
        within_units = np.kron(np.eye(len(units)), np.eye(self.states_per_unit, k=1))
        between_units = np.kron(weights, np.outer(last, first))
        transitions = np.diag(loops) + (1 - loops)[:, None] * (within_units + between_units)
        return StateGraph(np.kron(initial, first), transitions, np.kron(is_final, last) > 0)

    def _build_word_graph(self, word: tuple[int, ...]) -> tuple[StateGraph, np.ndarray]:
        """Return the graph of `word` with optional silence between syllables, and its states."""
        units = [SILENCE]
        for unit in word:
            is_consonant = classify_phoneme(self.vocabulary.tokens[unit]) == "C"
            units += [unit] if is_consonant else [unit, SILENCE]
        units += [SILENCE] * (units[-1] != SILENCE)
        size, precedes_silence = len(units), np.roll(np.array(units) == SILENCE, -1)
        weights = np.eye(size, k=1) + np.eye(size, k=2) * precedes_silence[:, None]
        graph = self._expand_graph(units, np.arange(size) < 2, weights, np.arange(size) >= size - 2)
        return graph, self._get_states(units)

    def _build_grammar_graph(self, penalty: float) -> StateGraph:
        """Return the graph of any number of syllables (C)V(N)(q), with optional pauses."""
        classes = ["start", *map(classify_phoneme, self.vocabulary.tokens[1:]), "pause"]
        successors = {"start": "CV", "C": "V", "V": "CVNq", "N": "CVq", "q": "CV", "pause": "CVNq"}
        is_allowed = [[new in successors.get(old, "") for new in classes] for old in classes]
        weights = np.array(is_allowed) * np.exp(-penalty)
        is_final = np.isin(classes, ["V", "N", "q", "pause"])
        weights[:-1, -1] = is_final[:-1]
        return self._expand_graph(self.grammar_units, np.r_[1, weights[0, 1:]], weights, is_final)

    def _decode_words(self, emissions: Iterable[np.ndarray], penalty: float) -> Iterator[list[str]]:
        graph, columns = self._build_grammar_graph(penalty), self._get_states(self.grammar_units)
        for log_score, states in decode_viterbi((graph, clip[:, columns]) for clip in emissions):
            is_entry = (states % self.states_per_unit == 0) & (np.diff(states, prepend=-1) != 0)
            positions = states[is_entry] // self.states_per_unit if log_score > -np.inf else []
            units = (self.grammar_units[position] for position in positions)
            yield self.vocabulary.decode(unit for unit in units if unit != SILENCE)

    def _select_penalty(self, validation: LabelledClips) -> float:
        """Return the insertion penalty with the fewest phoneme errors."""
        emissions = [self._compute_emissions(self._normalize(clip)) for clip, _ in validation]

        def count_errors(penalty: float) -> float:
            words = self._decode_words(emissions, penalty)
            return sum(
                float(np.mean([Levenshtein.distance(word, text.split()) for text in references]))
                for word, (_, references) in zip(words, validation, strict=True)
            )

        return min(INSERTION_PENALTIES, key=count_errors)
