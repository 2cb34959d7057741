import json
import shutil

import numpy as np
import pytest
import soxr
import torch
import transformers as hf
from helpers import make_white_noise, read_metadata, read_weights, run_training
from safetensors.torch import load_file, save_file
from torch import nn

from onocap import load_model
from onocap.audio.batch import ClipBatch
from onocap.errors import InputError
from onocap.features.pretrained.frontends import FrameEmbedding, SampleFrames, load_clip_embedding
from onocap.features.pretrained.loading import load_network
from onocap.features.pretrained.networks import AudioNetwork
from onocap.models.migrations import migrate_state_dict

KEYS = "encoder.name", "encoder.pretrained_layers"
SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}
CONVOLUTIONS = {"conv_dim": [4] * 7, "num_conv_pos_embeddings": 16}


def build_whisper():
    sizes = {"d_model": 24, "encoder_layers": 4, "encoder_ffn_dim": 96, "decoder_layers": 1}
    model = hf.WhisperForConditionalGeneration(hf.WhisperConfig(**sizes, decoder_ffn_dim=8))
    return model, hf.WhisperFeatureExtractor()


def build_wav2vec2(sampling_rate=16_000):
    model = hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**SIZES, **CONVOLUTIONS))
    return model, hf.Wav2Vec2FeatureExtractor(sampling_rate=sampling_rate)


def build_ast():
    shape = {"num_mel_bins": 36, "max_length": 200}
    model = hf.ASTForAudioClassification(hf.ASTConfig(**SIZES, **shape))
    return model, hf.ASTFeatureExtractor(**shape)


def build_clap():
    audio = {"patch_embeds_hidden_size": 2, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = hf.ClapConfig(text_config=SIZES, audio_config=audio | {"hidden_size": 16})
    return hf.ClapModel(config), hf.ClapFeatureExtractor(truncation="rand_trunc")


def build_w2v_bert():
    return hf.Wav2Vec2BertModel(hf.Wav2Vec2BertConfig(**SIZES)), hf.SeamlessM4TFeatureExtractor()


def build_moonshine():
    sizes = {"encoder_num_hidden_layers": 3, "decoder_num_hidden_layers": 1, "intermediate_size": 8}
    config = hf.MoonshineConfig(hidden_size=32, vocab_size=8, **sizes)
    return hf.MoonshineForConditionalGeneration(config), hf.Wav2Vec2FeatureExtractor()


BUILDERS = {
    "whisper": build_whisper,
    "wav2vec2": build_wav2vec2,
    "wav2vec2_24khz": lambda: build_wav2vec2(24_000),
    "ast": build_ast,
    "clap": build_clap,
    "w2v_bert": build_w2v_bert,
    "moonshine": build_moonshine,
}


def randomize_parameters(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.2)
    return module.eval()


def save_tiny_model(name, directory):
    model, extractor = BUILDERS[name]()
    randomize_parameters(model).save_pretrained(directory)
    extractor.save_pretrained(directory)
    return model, extractor


def load_tiny_network(name, directory):
    save_tiny_model(name, directory)
    return load_network(KEYS, str(directory), None)


def update_config(directory, **values):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def preprocess(extractor, waveform, **options):
    rate = extractor.sampling_rate
    samples = waveform if rate == 16_000 else soxr.resample(waveform, 16_000, rate)
    return extractor(samples, sampling_rate=rate, return_tensors="pt", **options)


@pytest.mark.parametrize(
    "name",
    [
        *("wav2vec2", "wav2vec2_24khz"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("w2v_bert", "moonshine")),
    ],
)
def test_last_state_equals_that_of_transformers(name, tmp_path):
    (model, extractor), waveform = save_tiny_model(name, tmp_path), make_white_noise(0, 1.3)
    encoder = model.get_encoder() if name == "moonshine" else model.base_model
    expected = encoder(**preprocess(extractor, waveform)).last_hidden_state[0]
    states = load_network(KEYS, str(tmp_path), None)(torch.from_numpy(waveform))
    assert len(states) == 3
    torch.testing.assert_close(states[-1], expected)


def test_truncated_network_equals_the_first_layers(tmp_path):
    (model, extractor), waveform = save_tiny_model("wav2vec2", tmp_path), make_white_noise(0)
    outputs = model(**preprocess(extractor, waveform), output_hidden_states=True)
    actual = load_network(KEYS, str(tmp_path), 2)(torch.from_numpy(waveform))
    torch.testing.assert_close(actual, [state[0] for state in outputs.hidden_states[1:3]])


@pytest.mark.parametrize("seconds", [2, 30])
def test_whisper_states_equal_those_of_a_model_for_that_duration(seconds, tmp_path):
    (model, extractor), waveform = (
        save_tiny_model("whisper", tmp_path),
        make_white_noise(0, seconds),
    )
    encoder = model.model.encoder
    encoder.config.max_source_positions = encoder.embed_positions.num_embeddings = 50 * seconds
    inputs = preprocess(extractor, waveform, max_length=len(waveform))
    expected = [state[0] for state in encoder(**inputs, output_hidden_states=True).hidden_states]
    actual = load_network(KEYS, str(tmp_path), 3)(torch.from_numpy(waveform))
    torch.testing.assert_close(actual, expected[1:4], atol=2e-3, rtol=1e-3)


def test_ast_states_are_the_patches_of_the_clip_averaged_over_frequency(tmp_path):
    (model, extractor), waveform = save_tiny_model("ast", tmp_path), make_white_noise(0, 1)
    tokens = model.base_model(**preprocess(extractor, waveform)).last_hidden_state[0]
    # There are 2 class tokens, and 3 rows of 19 patches. The first 9 of a row lie within 1 s.
    expected = (tokens[2:11] + tokens[21:30] + tokens[40:49]) / 3
    actual = load_network(KEYS, str(tmp_path), None)(torch.from_numpy(waveform))[-1]
    torch.testing.assert_close(actual, expected)


@pytest.mark.slow
def test_mean_of_clap_states_equals_its_pooled_output(tmp_path):
    (model, extractor), waveform = save_tiny_model("clap", tmp_path), make_white_noise(0, 10)
    expected = model.audio_model(**preprocess(extractor, waveform)).pooler_output[0]
    network = load_network(KEYS, str(tmp_path), None)
    torch.testing.assert_close(network(torch.from_numpy(waveform))[0].mean(dim=0), expected)
    assert network(torch.from_numpy(waveform[:80_000]))[0].shape == (16, 16)
    assert load_clip_embedding(str(tmp_path), None).extract(waveform).shape == (1, 32)


def test_long_clip_is_encoded_in_windows_and_not_truncated(tmp_path):
    network, waveform = load_tiny_network("ast", tmp_path), torch.tensor(make_white_noise(0, 6))
    expected = torch.cat([network(window)[-1] for window in waveform.split(32_000)])
    torch.testing.assert_close(network(waveform)[-1], expected)


@pytest.mark.parametrize("name", ["whisper", "wav2vec2", "ast"])
def test_fine_tuned_embeddings_equal_frozen_ones_in_any_batch(name, tmp_path):
    frontend = FrameEmbedding(load_tiny_network(name, tmp_path), 160).train()
    waveforms = [make_white_noise(0, seconds) for seconds in (0.01, 0.5, 2.4)] + [
        np.zeros(800, "f4")
    ]
    rows = [SampleFrames().extract(waveform) for waveform in waveforms]
    batch = frontend.embed(ClipBatch.pad([rows[:2], rows[2:]]))
    assert batch.lengths.tolist() == [[1, 4], [15, 1]]
    for waveform, actual in zip(waveforms, batch.features.flatten(0, 1), strict=True):
        expected = frontend.extract(waveform)
        np.testing.assert_allclose(actual[: len(expected)], expected, atol=0.01, equal_nan=False)
        assert not actual[len(expected) :].any()


def test_frames_retain_the_gain_that_wav2vec2_normalizes(tmp_path):
    frontend, waveform = (
        FrameEmbedding(load_tiny_network("wav2vec2", tmp_path), 160),
        make_white_noise(0),
    )
    difference = frontend.extract(10 * waveform) - frontend.extract(waveform)
    np.testing.assert_allclose(difference, [[0] * 16 + [2]] * 7, atol=0.01)


@pytest.mark.parametrize("name", ["whisper", "wav2vec2", "ast"])
def test_clip_embedding_is_invariant_to_gain_and_surrounding_silence(name, tmp_path):
    save_tiny_model(name, tmp_path)
    frontend, waveform = load_clip_embedding(str(tmp_path), layers=3), make_white_noise(0, 0.5)
    padded = np.pad(waveform / 20, 16_000)
    np.testing.assert_allclose(frontend.extract(padded), frontend.extract(waveform), atol=0.02)
    assert frontend.extract(make_white_noise(0, 21)).shape == (3, frontend.size)


def test_whisper_does_not_pad_a_short_clip_to_30_seconds(tmp_path):
    save_tiny_model("whisper", tmp_path)
    frontend, lengths = load_clip_embedding(str(tmp_path), layers=3), []
    frontend.network.encoder.layers[0].register_forward_hook(
        lambda *a: lengths.append(a[2].shape[1])
    )
    frontend.extract(make_white_noise(0, 1))
    assert lengths == [pytest.approx(50 + 20, abs=3)]  # 50 frames per second, and the margins


def test_whisper_loads_from_float16_weights_without_a_preprocessor(tmp_path):
    (model := build_whisper()[0].half()).save_pretrained(tmp_path)
    weight = load_clip_embedding(str(tmp_path), layers=2).network.encoder.conv1.weight
    torch.testing.assert_close(weight, model.model.encoder.conv1.weight.float())


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_stored_attention_implementation_is_ignored(tmp_path, key):
    save_tiny_model("wav2vec2", tmp_path)
    update_config(tmp_path, **{key: "unknown_attention"})
    config = load_network(KEYS, str(tmp_path), None).get_config()
    network = AudioNetwork(config["config"] | {key: "unknown_attention"}, config["architecture"])
    assert network.encoder.config._attn_implementation == "sdpa"


@pytest.mark.parametrize(
    ("architecture", "message"), [("BertModel", "not audio"), ("nn", "not a PreTrainedModel")]
)
def test_stored_network_must_be_an_audio_model(architecture, message):
    with pytest.raises(InputError, match=message):
        AudioNetwork({"model_type": "bert"}, architecture)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "it has no config.json"),
        ({"model_type": "bert"}, "a bert model, which takes no audio input"),
        ({"model_type": "encodec"}, "not a standalone audio encoder"),
        ({"model_type": "unknown"}, "does not support its model_type, 'unknown'"),
        ({"model_type": "mine", "auto_map": {"AutoModel": "mine.Model"}}, "trust_remote_code"),
        ({"model_type": "wav2vec2"}, "no preprocessor_config.json"),
        ({"model_type": "whisper"}, "no file named model.safetensors"),
    ],
)
def test_unsuitable_model_is_rejected_with_the_reason(config, message, tmp_path):
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=rf"^encoder\.name={tmp_path}: .*{message}"):
        load_network(KEYS, str(tmp_path), None)


def test_missing_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"^features\.name=.*: no such directory"):
        load_clip_embedding(str(tmp_path / "missing"), layers=3)


def test_missing_layers_and_weights_are_rejected(tmp_path):
    save_tiny_model("whisper", tmp_path)
    with pytest.raises(InputError, match=r"^features\.layers=5: must be from 2 to 4"):
        load_clip_embedding(str(tmp_path), layers=5)
    tensors = load_file(path := tmp_path / "model.safetensors")
    save_file({k: v.clone() for k, v in tensors.items() if "conv2.bias" not in k}, path)
    with pytest.raises(InputError, match=r"conv2\.bias"):
        load_clip_embedding(str(tmp_path), layers=3)


@torch.no_grad()
def test_migrated_format_1_layer_gives_the_same_output():
    old = nn.TransformerEncoderLayer(8, 2, 32, 0, "gelu", batch_first=True, norm_first=True)
    config = hf.WhisperConfig(d_model=8, encoder_attention_heads=2, encoder_ffn_dim=32)
    config._attn_implementation = "sdpa"
    new, x = hf.models.whisper.modeling_whisper.WhisperEncoderLayer(config), torch.randn(1, 5, 8)
    new.load_state_dict(migrate_state_dict(new, randomize_parameters(old).state_dict()))
    torch.testing.assert_close(new(x, attention_mask=None), old(x))


@pytest.mark.slow
@pytest.mark.usefixtures("feature_cache", "skip_figures")
@pytest.mark.parametrize(("name", "fine_tune"), [("whisper", False), ("wav2vec2", True)])
def test_trained_captioner_loads_without_its_pretrained_model(name, fine_tune, tmp_path):
    reference, _ = save_tiny_model(name, directory := tmp_path / "hub model")
    common = "data.size=12", "data.seconds=1", "trainer.max_epochs=1", "metrics=fast"
    run = run_training(
        tmp_path / "run",
        *("encoder=pretrained", f"encoder.name={directory}", f"encoder.fine_tune={fine_tune}"),
        *("encoder.width=16", "model.feed_forward=32", "schedule.learning_rate=0.01", *common),
    )
    shutil.rmtree(directory)
    model = load_model(run)
    encoder = (model.encoder.embedding if fine_tune else model.frontend).network.encoder
    original = reference.get_encoder() if name == "whisper" else reference.base_model
    changes = [
        (p - original.get_parameter(n)).abs().max().item() for n, p in encoder.named_parameters()
    ]
    # Adam's first step changes a weight by at most its learning rate.
    assert max(changes) == pytest.approx(0.01 * 0.02 * fine_tune, rel=0.01)
    clips = ClipBatch.pad([[model.frontend.extract(make_white_noise(seed)) for seed in (0, 1)]])
    assert model.encode(clips).values.shape == (1, 3 * 7, 16)
    assert model.supports_cuda_graph(clips, None) != fine_tune
    child = run_training(tmp_path / "child", f"init_from={run}", "data.split.seed=1", *common)
    assert load_model(child).encoder.get_config() == model.encoder.get_config()
    for path in run, child:
        assert read_metadata(path)["run"]["pretrained_encoder"] == "hub model"


@pytest.mark.slow
@pytest.mark.usefixtures("feature_cache", "skip_figures")
def test_consensus_trains_on_wav2vec2(tmp_path):
    save_tiny_model("wav2vec2", directory := tmp_path / "wav2vec2")
    overrides = "model=consensus", f"features.name={directory}", "features.layers=3", "data.size=20"
    run = run_training(tmp_path / "run", *overrides)
    assert read_weights(run)["embeddings"].shape[1] == load_model(run).frontend.size == 2 * 2 * 16
