from dataclasses import replace

import pytest
import torch
from model_helpers import (
    CAPTION_LABELS,
    PAIR_LENGTHS,
    SMALL,
    build_blstm,
    build_captioner,
    make_clips,
    make_features,
)
from pytorch_lightning import Callback
from training_helpers import fit

from onocap.audio.batch import ClipBatch
from onocap.component import build_from_config
from onocap.data.items import Corpus, Item
from onocap.errors import InputError
from onocap.features.log_mel import LogMel
from onocap.inference.loading import BUILTIN_MODEL
from onocap.models.captioner import Captioner
from onocap.models.encoders.traenc import TraEnc
from onocap.models.gmm_hmm import GmmHmm
from onocap.models.mbr_transcriber import MbrTranscriber
from onocap.text.targets import Target
from onocap.training.fine_tuning import Parent, exclude_seen_items, freeze_encoder


def build_child(parent_model, targets, **arguments):
    parent = Parent(None, parent_model.eval(), "test data", {})
    vocabulary = parent.extend_vocabulary(parent_model.build_vocabulary(targets))
    names = list(dict.fromkeys(target.name for target in targets))
    child = build_from_config(
        parent_model.get_config() | vocabulary | {"target_names": names} | arguments
    )
    parent.initialize_model(child)
    return child.eval()


def test_captioner_keeps_the_logits_of_known_tokens_under_other_categories():
    parent, clips = build_captioner("traenc"), make_clips(PAIR_LENGTHS[:1], 8)
    parent.mean += 0.5
    child = build_child(parent, [Target(name, "Again up") for name in ("caption", "c", "b")])
    assert child.vocabulary.tokens[4:] == ["up", "down", " up", " down", "Again"]
    logits = []
    for model in parent, child:
        tokens = torch.tensor([model.vocabulary.encode(["<b>", "down", " up"])])
        columns = model.vocabulary.encode(["<end>", "up", "down", " up", " down"])
        logits.append(model.compute_logits(tokens, model.encode(clips))[..., columns])
    torch.testing.assert_close(*logits)
    start_embeddings = parent.decoder.embedding.weight[1:3]
    torch.testing.assert_close(child.decoder.embedding.weight[1], start_embeddings.mean(dim=0))


def test_blstm_keeps_the_odds_of_known_phonemes():
    parent, clips = build_blstm(), make_clips([(7,)], 8)
    child = build_child(parent, [Target("w", "b a")])
    assert child.vocabulary.tokens == [*parent.vocabulary.tokens, "b"]
    torch.testing.assert_close(child(clips)[..., :-1].log_softmax(dim=2), parent(clips))


def test_classifier_keeps_the_logits_of_each_category():
    parent = Parent.load(BUILTIN_MODEL).model
    caption = 'A new "myuun" noise started.'
    child = build_child(parent, [Target(name, caption) for name in ("non_periodic", "stationary")])
    assert child.templates == [*parent.templates, 'A new "WORD" noise started.']
    clips = make_clips([(1, 1)], parent.frontend.size)
    torch.testing.assert_close(child(clips).logits, parent(clips).logits[:, [2, 0]])


def test_mbr_transcriber_adds_clips_to_those_of_its_parent():
    clips = [clip for (clip,) in make_features([(1,)] * 3, 8)]
    parent = MbrTranscriber(LogMel(8), ["w"], list("Nako"), neighbours=1)
    parent.fit_parameters([(clips[0], ["k a N"]), (clips[1], ["k o"])], [])
    child = build_child(parent, [Target("w", "b i")])
    child.fit_parameters([(clips[2], ["b i"])], [])
    hypotheses = child.predict(ClipBatch.pad([[clip] for clip in clips]), "w")
    assert [best.text for (best,) in hypotheses] == ["k a N", "k o", "b i"]


def test_gmm_hmm_is_rejected():
    with pytest.raises(InputError, match="gmm_hmm model cannot be fine-tuned"):
        build_child(GmmHmm(LogMel(8), ["w"], ["a"]), [Target("w", "a")])


def test_only_tunable_arguments_may_differ_from_the_parent():
    parent, targets = build_captioner("traenc"), [Target("a", "up")]
    assert build_child(parent, targets, beams=1, dropout=0.5).beam_size == 1
    with pytest.raises(InputError, match=r"model\.heads=2 conflicts with the parent's 4"):
        build_child(parent, targets, heads=2)  # the shapes of the weights would match


def test_frozen_encoder_keeps_its_weights_and_stays_in_eval_mode(tmp_path):
    modes = set()

    class RecordModes(Callback):
        def on_train_batch_start(self, *args):
            modes.add((model.encoder.transformer.training, model.decoder.training))

    tokens = ["up", "down", " up", " down"]
    model = Captioner(LogMel(8), TraEnc(8, 16, 1, 4, 16), ["a", "b"], tokens, **SMALL)
    initial = {name: tensor.clone() for name, tensor in model.named_parameters()}
    freeze_encoder(model)
    schedule = {"weight_decay": 0.1}
    fit(model, tmp_path, PAIR_LENGTHS, CAPTION_LABELS, schedule, callbacks=[RecordModes()])
    assert modes == {(False, True)}
    for name, tensor in model.named_parameters():
        assert tensor.equal(initial[name]) == name.startswith("encoder."), name


def test_test_items_that_the_parent_has_seen_are_skipped_or_flagged():
    train = Item("0", (), {}, "train", ("a",))
    seen, unseen = Item("1", (), {}, "test", ("b", "c")), Item("2", (), {}, "test", ("d",))
    corpus = Corpus("", [train, seen, unseen])
    assert exclude_seen_items(corpus, frozenset("ac"), False).items == [train, unseen]
    flagged = exclude_seen_items(corpus, frozenset("ac"), True).items
    assert flagged == [train, replace(seen, is_leaked=True), unseen]
    with pytest.raises(InputError, match=r"all 2 test items .* parent"):
        exclude_seen_items(corpus, frozenset("bd"), False)
