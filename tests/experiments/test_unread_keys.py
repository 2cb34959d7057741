import pytest
from helpers import run_training
from pydantic import create_model

from onocap.errors import InputError
from onocap.experiments import unread_keys
from onocap.experiments.config import RunConfig
from onocap.experiments.overrides import compose_config
from onocap.experiments.unread_keys import reject_unread_keys


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+ckpt_path=a.ckpt +epochs=null", "unknown setting ckpt_path.*unknown setting epochs"),
        ("+a.b.c=1", r"unknown setting a\.b\.c"),
        ("+task={sise:1}", r"unknown setting task\.sise"),
        ("++stem.conv.step=5", r"stem\.conv\.step\. Did you mean steps"),
        ("stem.linear.steps=5", r"stem\.linear\.steps has no effect"),
        ("data=manifest data.path=a.csv task.generated_size=9", "generated_size has no effect"),
        ("+model.tokens=[a]", r"model\.tokens is derived"),
        ("+trainer.epochs=null", r"unknown setting trainer\.epochs"),
        ("+logger.wandb.project=a", r"logger=\[wandb\]"),
        ("model=gmm_hmm +logger.tensorboard.flush=1", r"logger\.tensorboard\.flush\. Did you"),
    ],
)
def test_unread_key_is_rejected_before_any_output(tmp_path, overrides, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        run_training(tmp_path / "run", *overrides.split())
    assert not (tmp_path / "run").exists()


def test_unread_key_in_a_custom_config_file_is_rejected(tmp_path):
    (tmp_path / "experiment").mkdir()
    text = "# @package _global_\nsizes: {used: 9, unused: 1}\ndata: {size: '${sizes.used}'}"
    (tmp_path / "experiment/mine.yaml").write_text(text)
    with pytest.raises(InputError, match=r"^unknown setting sizes\.unused[^\n]*$"):
        run_training(tmp_path / "run", "--config-dir", tmp_path, "experiment=mine")


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ("+base=7 +alias=${base} seed=${alias}", "seed"),
        ("+name=b +table.b=7 seed='${table.${name}}'", "seed"),
        ("+stem.spaattn.steps=7 category=periodic", "schedule.steps"),
        ("experiment=tsubaki2023 encoder=traenc paper_size.width=7", "model.encoder.width"),
    ],
)
def test_interpolated_key_is_accepted(overrides, key):
    config = value = compose_config(overrides.split())
    reject_unread_keys(config, overrides.split())
    for name in key.split("."):
        value = value[name]
    assert value == 7


def test_new_field_of_the_typed_config_is_accepted(monkeypatch):
    config = compose_config(["+new_field=1"])
    with pytest.raises(InputError, match="new_field"):
        reject_unread_keys(config, ["+new_field=1"])
    schema = create_model("Extended", __base__=RunConfig, new_field=(int, 0))
    monkeypatch.setattr(unread_keys, "RunConfig", schema)
    reject_unread_keys(config, ["+new_field=1"])
