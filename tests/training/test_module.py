from functools import partial

import pytest
import torch
from model_helpers import CAPTION_LABELS, PAIR_LENGTHS, build_captioner
from pytorch_lightning import Callback
from pytorch_lightning.plugins import MixedPrecision
from torch.nn.utils import parameters_to_vector
from torch.optim.optimizer import register_optimizer_step_post_hook
from training_helpers import fit

from onocap.experiments.config import build_training_config, resolve_config
from onocap.experiments.overrides import compose_config
from onocap.models.encoders.traenc import TraEnc
from onocap.training.cuda_graph import can_capture_optimizer, is_capturable


def fit_captioner(directory, **options):
    torch.manual_seed(0)
    model = build_captioner("spaattn")
    return model, fit(model, directory, PAIR_LENGTHS, CAPTION_LABELS, **options)


@pytest.fixture
def steps():
    """The learning rate and the flattened gradient that each optimizer step applied."""
    records = []

    def record_step(optimizer):
        (group,) = optimizer.param_groups
        gradient = torch.cat([parameter.grad.flatten() for parameter in group["params"]])
        records.append((group["lr"], gradient))

    with register_optimizer_step_post_hook(lambda optimizer, *_: record_step(optimizer)):
        yield records


@pytest.mark.parametrize(
    ("schedule", "multipliers"),
    [
        ({}, [1] * 10),
        ({"warmup": 0.4}, [0.25, 0.5, 0.75, *[1] * 7]),
        ({"warmup": 0.2, "decay": True}, [0.5, 1, 1, 1, 1, 1, 0.8, 0.6, 0.4, 0.2]),
    ],
)
def test_learning_rate_warms_up_and_decays(tmp_path, steps, schedule, multipliers):
    fit_captioner(tmp_path, schedule=schedule)
    assert [rate for rate, _ in steps] == pytest.approx([0.01 * m for m in multipliers])


def compose_factories(*overrides):
    config = resolve_config(compose_config(["schedule.learning_rate=0.01", *overrides]))
    return build_training_config(config).get_optimizer_factories()


@pytest.mark.parametrize(
    ("override", "multipliers"),
    [
        ("scheduler=linear", [0.5, 1, 1, 1, 2 / 3, 1 / 3]),
        ("scheduler=constant", [0.5, 1, 1, 1, 1, 1]),
        ("scheduler=cosine", [0.5, 1, 1, 0.853553, 0.5, 0.146447]),
        ("scheduler=inverse_sqrt", [0.5, 1, 0.816497, 0.707107, 0.632456, 0.577350]),
    ],
)
def test_scheduler_group_sets_the_learning_rate(tmp_path, steps, override, multipliers):
    groups = compose_factories(override)._asdict()
    fit_captioner(tmp_path, schedule={"warmup": 1 / 3, "steps": 6}, groups=groups)
    assert [rate for rate, _ in steps] == pytest.approx([0.01 * m for m in multipliers], rel=1e-5)


def test_default_groups_equal_a_config_without_groups(tmp_path):
    schedule = {"warmup": 0.2, "decay": True, "weight_decay": 0.5}
    expected, _ = fit_captioner(tmp_path / "plain", schedule=schedule)
    groups = compose_factories("schedule.weight_decay=0.5")._asdict()
    actual, _ = fit_captioner(tmp_path / "groups", schedule=schedule, groups=groups)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_sgd_with_a_torch_scheduler_descends_the_clipped_gradient(tmp_path, steps):
    factories = compose_factories("optimizer=sgd", "optimizer.momentum=0")
    scheduler = partial(torch.optim.lr_scheduler.OneCycleLR, max_lr=1, cycle_momentum=False)
    groups = factories._replace(scheduler=scheduler)._asdict()
    model, _ = fit_captioner(
        tmp_path, groups=groups, gradient_clip_val=0.1, callbacks=[ScaleLoss()]
    )
    torch.manual_seed(0)
    initial = parameters_to_vector(build_captioner("spaattn").parameters())
    expected = initial - sum(rate * gradient for rate, gradient in steps)
    torch.testing.assert_close(parameters_to_vector(model.parameters()), expected)
    assert max(rate for rate, _ in steps) == 1
    assert [float(gradient.norm()) for _, gradient in steps] == pytest.approx([0.1] * 10, rel=1e-3)


def test_only_fused_adam_with_a_builtin_scheduler_is_captured():
    factories = compose_factories("optimizer=adam", "scheduler=cosine")
    assert can_capture_optimizer(factories)
    assert not can_capture_optimizer(factories._replace(optimizer=partial(torch.optim.Adam)))
    one_cycle = partial(torch.optim.lr_scheduler.OneCycleLR)
    assert not can_capture_optimizer(factories._replace(scheduler=one_cycle))


def test_weight_decay_is_decoupled(tmp_path):
    plain, _ = fit_captioner(tmp_path / "plain", max_steps=1)
    decayed, _ = fit_captioner(tmp_path / "decayed", schedule={"weight_decay": 2.0}, max_steps=1)
    torch.manual_seed(0)
    initial = build_captioner("spaattn").decoder.output.weight
    expected = plain.decoder.output.weight - 0.01 * 2 * initial
    torch.testing.assert_close(decayed.decoder.output.weight, expected)


@pytest.mark.parametrize("algorithm", ["norm", "value"])
def test_gradients_are_clipped(tmp_path, steps, algorithm):
    fit_captioner(tmp_path / "plain", max_steps=1)
    options = {"gradient_clip_val": 0.01, "gradient_clip_algorithm": algorithm}
    fit_captioner(tmp_path / "clipped", max_steps=1, **options)
    (_, gradient), (_, clipped) = steps
    assert gradient.abs().max() > 0.02
    by_norm, by_value = gradient * 0.01 / gradient.norm(), gradient.clamp(-0.01, 0.01)
    torch.testing.assert_close(clipped, by_norm if algorithm == "norm" else by_value)


class ScaleLoss(Callback):
    """Enables the loss scaling of 16-mixed on a CPU, and keeps the arithmetic in fp32."""

    def setup(self, trainer, module, stage):
        plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256))
        plugin.autocast_context_manager = lambda: torch.autocast("cpu", enabled=False)
        trainer.strategy.precision_plugin = plugin


def test_clipping_applies_to_unscaled_gradients(tmp_path, steps):
    options = {"max_steps": 1, "gradient_clip_val": 0.01}
    fit_captioner(tmp_path / "plain", **options)
    fit_captioner(tmp_path / "scaled", callbacks=[ScaleLoss()], **options)
    torch.testing.assert_close(steps[1][1], steps[0][1])


class CorruptWeights(Callback):
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 2:
            module.model.decoder.output.bias.data[1] = 20


def test_best_epoch_is_selected_by_validation_loss(tmp_path):
    options = {"schedule": {"keep": "best"}, "max_epochs": 4, "callbacks": [CorruptWeights()]}
    model, metadata = fit_captioner(tmp_path / "best", **options)
    expected, expected_metadata = fit_captioner(tmp_path / "last", max_epochs=2)
    assert (metadata["selected_epoch"], metadata["epochs"]) == (2, 4)
    assert metadata["validation_loss"] == expected_metadata["validation_loss"]
    torch.testing.assert_close(model.state_dict(), expected.state_dict())


def test_plugin_component_must_opt_in_to_cuda_graphs():
    class Plugin(TraEnc):
        is_capturable = True

    class Subclass(Plugin):
        pass

    assert [is_capturable(cls(8, 16)) for cls in (TraEnc, Plugin, Subclass)] == [True, True, False]


def test_resume_deletes_no_file_that_the_checkpoint_names(tmp_path):
    fit_captioner(tmp_path / "run", max_epochs=1)
    (other := tmp_path / "other.txt").write_text("unrelated")
    checkpoint = torch.load(path := tmp_path / "run/checkpoints/last.ckpt", weights_only=True)
    (state,) = checkpoint["callbacks"].values()
    state["best_model_path"] = str(path.parent / "../.." / other.name)
    torch.save(checkpoint, path)
    assert fit_captioner(tmp_path / "run", max_epochs=2)[1]["epochs"] == 2
    assert other.exists()


def test_graphed_module_takes_the_same_steps_as_lightning(tmp_path, monkeypatch):
    """Without capture, which needs a GPU: see test_cuda.py."""

    class EagerStep:
        def __init__(self, step):
            self.step, self.call_count = step, 0
            created.append(self)

        def __call__(self, batch):
            self.call_count += 1
            return self.step(batch)

    created, schedule = [], {"warmup": 0.3, "decay": True, "cuda_graph": True}
    _, expected = fit_captioner(tmp_path / "eager", schedule=schedule, gradient_clip_val=0.5)
    monkeypatch.setattr("onocap.training.fit.can_capture_step", lambda *_: True)
    monkeypatch.setattr("onocap.training.cuda_graph.GraphedStep", EagerStep)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    _, actual = fit_captioner(tmp_path / "graphed", schedule=schedule, gradient_clip_val=0.5)
    assert [step.call_count for step in created] == [10, 10]
    assert actual["history"] == [pytest.approx(entry, rel=1e-4) for entry in expected["history"]]
