import pytest
from helpers import run_training

from onocap.errors import InputError
from onocap.experiments.config import build_training_config, resolve_config
from onocap.experiments.instantiation import instantiate
from onocap.experiments.overrides import compose_config


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("encoder=spatn", "spaattn.*traenc"),
        ("category=steady", "non_periodic"),
        ("encodr=traenc", "Did you mean encoder"),
        ("schedule.batchsize=4", "Did you mean batch_size"),
        ("trainer.max_epoch=3", "Did you mean max_epochs"),
        ("metrics=[blue_4]", "bleu_4"),
        ("metrics=[per]", "change_f1"),
        ("metrics=4", "metrics=4: .*string or a valid list"),
        ("encoder.join=space", "time.*features"),
        ("data=injected", r"data\.recordings="),
        ("data=esc50 data.audio=a data.labels=b", "model=blstm_ctc"),
        ("model=blstm_ctc data=injected data.recordings=a", "model=captioner"),
        ("trainer.accelerator=gpus data.size=5", "cpu"),
        ("data.size=2.5", r"data\.size=2\.5: .*integer"),
        ("data.split.seed=-1", r"data\.split\.seed=-1: .*greater than or equal to 0"),
        ("schedule.decay=maybe", r"schedule\.decay=maybe: .*boolean"),
        ("schedule.keep=first", "'best' or 'last'"),
        ("model.beams=0", "from 1 to 100"),
        ("trainer.max_epochs=ten", "integer.* or null"),
        ("trainer=5", r"trainer\.NAME=VALUE"),
        ("scoring.sound_words=buun", r"scoring\.sound_words=buun: .*list"),
        ("+scoring.tokeniser=ptb", "Did you mean tokenizer"),
        ("+data.sise=9", "Did you mean size"),
        ("encoder._target_=absent.Encoder", "PYTHONPATH"),
        ("encoder=null", "name one of its configs"),
    ],
)
def test_invalid_setting_fails_before_any_output_and_names_the_choices(
    tmp_path, overrides, message
):
    with pytest.raises(InputError, match=f"(?s){message}"):
        run_training(tmp_path / "run", *overrides.split())
    assert not (tmp_path / "run").exists()


def test_trainer_accepts_every_form_that_lightning_accepts():
    overrides = ["trainer.max_time={minutes:0.5}", "trainer.precision=32", "trainer.devices=[0]"]
    overrides += ["trainer.deterministic=warn", "trainer.val_check_interval=0.5"]
    overrides += ["trainer.profiler={_target_:pytorch_lightning.profilers.SimpleProfiler}"]
    options = build_training_config(resolve_config(compose_config(overrides))).trainer
    assert (options["max_time"], options["devices"]) == ({"minutes": 0.5}, [0])
    assert type(options["profiler"]).__name__ == "SimpleProfiler"


def test_import_paths_of_registered_targets_are_stored_as_names():
    overrides = ["model._target_=onocap.models.captioner.Captioner"]
    overrides += ["features._target_=onocap.features.log_mel.LogMel"]
    config = resolve_config(compose_config(overrides))
    assert (config.model._target_, config.model.frontend._target_) == ("captioner", "log_mel")


def test_instantiate_builds_nested_targets_with_hydra_keywords():
    fraction = {"_target_": "fractions.Fraction", "_args_": [1], "denominator": 4}
    node = {"values": [fraction], "build": fraction | {"_partial_": True}}
    built = instantiate("node", node)
    assert built["values"] == [0.25]
    assert built["build"](denominator=2) == 0.5
    with pytest.raises(InputError, match=r"node\[0\]: cannot build fractions\.Fraction"):
        instantiate("node", [fraction | {"denominator": 0}])
