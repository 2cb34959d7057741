"""Every test that needs a GPU. `scripts/check_cuda.sh` runs them, and then the benchmark."""

import json
import warnings

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from helpers import (
    FORMAT_1,
    TINY_CAPTIONER,
    TINY_TRANSCRIBER,
    make_impulse,
    make_tone,
    make_white_noise,
    read_metrics,
    run_training,
    write_audio,
)
from model_helpers import (
    CAPTION_LABELS,
    ENCODERS,
    EVENT_LENGTHS,
    PAIR_LENGTHS,
    WORD_LABELS,
    assert_same_gradients,
    build_blstm,
    build_captioner,
    make_clips,
)
from stock import StockBlstmCtc
from training_helpers import fit

import onocap
from onocap.device import use_float32
from onocap.experiments.app import main
from onocap.features.cnn14 import load_cnn14
from onocap.features.log_mel import LogMel
from onocap.models.files import load_model
from onocap.training import batch_loader

CONTRAST = ("encoder=contrast", "category=all", "schedule.learning_rate=2e-3")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
    pytest.mark.usefixtures("feature_cache"),
]


@pytest.fixture(autouse=True)
def use_exact_float32():
    torch.manual_seed(0)
    with use_float32(torch.device("cuda")):
        yield


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_captioner_gradients_equal_cpu(encoder, bfloat16):
    model, reference = build_captioner(encoder), build_captioner(encoder)
    clips = make_clips(PAIR_LENGTHS, model.frontend.size)
    assert_same_gradients(model, reference, clips, CAPTION_LABELS, bfloat16, "cuda")


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("lengths", [[(9,)] * 4, EVENT_LENGTHS])
def test_blstm_gradients_equal_stock_lstm_on_cpu(lengths, bfloat16):
    model, reference = build_blstm(), build_blstm(StockBlstmCtc)
    assert_same_gradients(model, reference, make_clips(lengths, 8), WORD_LABELS, bfloat16, "cuda")


def fit_on_cuda(name, directory, overrides=(), **options):
    """Train on 11 items of mixed lengths: several batch shapes, and a smaller last batch."""
    torch.manual_seed(0)
    is_blstm = name == "blstm_ctc"
    model = build_blstm() if is_blstm else build_captioner(name)
    lengths = np.random.default_rng(0).integers(8, 70, (11, 1 if is_blstm else 2))
    labels = ((WORD_LABELS if is_blstm else CAPTION_LABELS) * 3)[:11]
    schedule = {"warmup": 0.3, "decay": True, "rotate_clips": True, "cuda_graph": True}
    schedule |= dict(overrides)
    schedule["learning_rate"] = 0.002
    options = {"accelerator": "cuda", "max_epochs": 4, "gradient_clip_val": 0.5} | options
    history = fit(model, directory, lengths, labels, schedule, **options)["history"]
    return np.array([[entry["train_loss"], entry["validation_loss"]] for entry in history])


@pytest.mark.parametrize("name", [*ENCODERS, "blstm_ctc"])
def test_graphed_training_equals_eager_training_on_cpu(tmp_path, name, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    expected = fit_on_cuda(name, tmp_path / "cpu", accelerator="cpu")
    np.testing.assert_allclose(fit_on_cuda(name, tmp_path / "cuda"), expected, rtol=3e-3)
    assert len(replays) >= 2 * 3 * 6 or name == "blstm_ctc"  # all epochs but the first
    assert expected[-1, 1] < 0.95 * expected[0, 1]


@pytest.mark.parametrize(
    ("schedule", "options"),
    [
        ({"cuda_graph": False}, {}),
        ({}, {"precision": "bf16-mixed"}),
        ({}, {"precision": "16-mixed"}),
    ],
)
def test_other_modes_train_like_graphed_fp32(tmp_path, schedule, options, monkeypatch):
    monkeypatch.setattr(
        torch.amp.GradScaler.__init__, "__defaults__", ("cuda", 256.0, 2.0, 0.5, 2000, True)
    )
    actual = fit_on_cuda("traenc_conv", tmp_path / "actual", schedule, **options)
    np.testing.assert_allclose(actual, fit_on_cuda("traenc_conv", tmp_path / "default"), rtol=0.02)


def test_streamed_batches_train_like_resident_batches(tmp_path, monkeypatch):
    expected = fit_on_cuda("spaattn", tmp_path / "resident")
    monkeypatch.setattr(batch_loader, "MAX_DEVICE_MEMORY_FRACTION", 0)
    np.testing.assert_allclose(fit_on_cuda("spaattn", tmp_path / "streamed"), expected, rtol=1e-3)


class ForbidSync(pl.callbacks.Checkpoint):
    """Raises on any synchronization from the second to the last step of a later epoch.

    Its base class keeps CUDA graphs enabled.
    """

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        is_checked = trainer.current_epoch >= 2 and index + 1 < trainer.num_training_batches
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode("error" if is_checked else "default")


@pytest.mark.parametrize("memory_fraction", [0, 0.25])
@pytest.mark.parametrize("cuda_graph", [False, True])
def test_steps_do_not_synchronize(tmp_path, cuda_graph, memory_fraction, monkeypatch):
    monkeypatch.setattr(batch_loader, "MAX_DEVICE_MEMORY_FRACTION", memory_fraction)
    try:
        options = {"callbacks": [ForbidSync()], "precision": "bf16-mixed"}
        losses = fit_on_cuda("traenc_conv", tmp_path, {"cuda_graph": cuda_graph}, **options)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert np.isfinite(losses).all()


@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_run_resumes_on_either_device(tmp_path, first, second):
    schedule = {"warmup": 0.0, "decay": False}
    fit_on_cuda("spaattn", tmp_path / "resumed", schedule, accelerator=first, max_epochs=2)
    actual = fit_on_cuda("spaattn", tmp_path / "resumed", schedule, accelerator=second)
    np.testing.assert_allclose(
        actual, fit_on_cuda("spaattn", tmp_path / "whole", schedule), rtol=3e-3
    )


@pytest.mark.parametrize("build_frontend", [LogMel, lambda: load_cnn14("random")])
def test_batched_features_equal_cpu(build_frontend):
    frontend, waveforms = build_frontend(), [make_white_noise(n) + make_tone(500) for n in range(3)]
    expected = np.stack(frontend.extract_batch(waveforms)).astype("f4")
    actual = np.stack(frontend.cuda().extract_batch(waveforms))
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "overrides",
    [
        [*TINY_CAPTIONER, "encoder=spaattn"],
        [*TINY_CAPTIONER, "encoder=traenc", "category=all"],
        [*TINY_CAPTIONER, *CONTRAST],
        [*TINY_CAPTIONER, *CONTRAST, "schedule.cuda_graph=true"],
        [*TINY_CAPTIONER, "schedule.cuda_graph=true", "schedule.compile=true"],
        [*TINY_CAPTIONER, "encoder=panns_traenc", "encoder.weights=random"],
        [
            *(*TINY_CAPTIONER, "encoder=panns_traenc", "encoder.weights=random"),
            *("encoder.fine_tune=true", "schedule.learning_rate=1e-4", "trainer.max_epochs=2"),
        ],
        TINY_TRANSCRIBER,
        ["model=gmm_hmm", "data.size=60", "trainer.max_epochs=2"],
    ],
)
def test_model_trains_and_is_scored_on_cuda(tmp_path, overrides):
    run = run_training(tmp_path / "run", *overrides)
    history = json.loads((run / "run.json").read_text())["history"]
    assert history[-1]["train_loss"] < history[0]["train_loss"]
    assert read_metrics(run)["run"].get("precision", "bf16-mixed") == "bf16-mixed"
    assert read_metrics(run)["test"]


@pytest.mark.parametrize("name", json.loads((FORMAT_1 / "model_outputs.json").read_text("utf-8")))
def test_stored_model_output_equals_cpu(name):
    paths, outputs = [FORMAT_1 / f"audio/5{side}.wav" for side in "ab"], []
    for device in "cpu", "cuda":
        if (model := load_model(FORMAT_1 / name).to(device)).clips_per_item == 2:
            result = onocap.explain(*paths, model)
            outputs.append((result.captions, result.change_score))
        else:
            (result,) = onocap.transcribe(paths[1:], model, n_best=2)
            outputs.append((result.kana, result.n_best[0].probability))
    assert outputs[1] == (outputs[0][0], pytest.approx(outputs[0][1], rel=2e-3))


def test_builtin_model_explains_long_clips_against_references(tmp_path):
    for seed in range(3):
        write_audio(tmp_path / f"normal/{seed}.wav", make_white_noise(seed, 21, 0.01))
    query = write_audio(
        tmp_path / "query.wav", make_white_noise(3, 31, 0.01) + make_impulse(25, 31)
    )
    (change,) = onocap.explain(tmp_path / "normal", query).changes
    assert (change.category, change.change) == ("non_periodic", "appeared")


def test_consensus_trains_on_cuda(tmp_path):
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    sizes = {"encoder_ffn_dim": 96, "decoder_layers": 1, "decoder_ffn_dim": 8}
    whisper = WhisperForConditionalGeneration(WhisperConfig(d_model=24, encoder_layers=5, **sizes))
    whisper.save_pretrained(tmp_path / "whisper")
    overrides = ["model=consensus", f"features.name={tmp_path / 'whisper'}", "data.size=200"]
    scores = read_metrics(run_training(tmp_path / "run", *overrides))
    assert scores["test"]["per"] < scores["controls"]["shuffled_audio"]["per"]


def test_format_1_run_resumes_on_cuda(stored_run):
    main([f"resume={stored_run}", "trainer.max_epochs=64"])
    assert read_metrics(stored_run)["test"]["change_f1"] == 1
