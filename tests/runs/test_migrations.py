import errno
import json
import os
import re

import pytest
from helpers import FORMAT_1, make_tone, read_metadata, read_metrics, read_tree, write_audio

from onocap.errors import InputError
from onocap.experiments.app import main
from onocap.experiments.evaluation import evaluate_run
from onocap.experiments.instantiation import iterate_targets
from onocap.registry import REGISTRY
from onocap.runs.directory import RunDirectory
from onocap.runs.migrations import migrate_config, migrate_record

pytestmark = pytest.mark.usefixtures("skip_figures")


@pytest.mark.parametrize("name", ["captioner_run", "injected_run", "panns_run", "simulated_run"])
def test_read_config_returns_registry_names(name):
    config = RunDirectory(FORMAT_1 / name).read_config()
    assert {node["_target_"] for _, node in iterate_targets(config)} <= REGISTRY.keys()
    assert "_target_" not in config["schedule"] | config["data"]["split"]
    assert config["task"].keys() == {"generated_size", "target_names"}
    assert migrate_config(config) == config


def test_migrate_config_renames_only_the_arguments_of_builtin_targets():
    arguments = {"sharpness": 2.0, "softness": 0.1}
    plugin = {"_target_": "my_module.Consensus", **arguments}
    config = {
        "model": {"_target_": "onocap.models.consensus.Consensus", **arguments},
        "a": [plugin],
    }
    assert migrate_config(config) == {
        "model": {"_target_": "mbr_transcriber", "kernel_gamma": 2.0, "softmin_temperature": 0.1},
        "a": [plugin],
    }


@pytest.mark.parametrize(
    ("model", "counts"), [("change_classifier", (0, 3)), ("captioner", (3, 0))]
)
def test_migrate_record_splits_the_skipped_target_count(model, counts):
    config = {"model": {"_target_": model}}
    record = migrate_record({"run": {"too_long_targets": 3, "cut_clips": 1}}, config)
    expected = {"too_long_targets": counts[0], "unparsed_targets": counts[1], "cut_clips": 1}
    assert record["run"] == expected
    assert migrate_record(record, config)["run"] == expected


def test_readers_migrate_without_writing(stored_run):
    run, files = RunDirectory(stored_run), read_tree(stored_run)
    metadata, report = run.read_metadata(), run.read_metrics()
    assert metadata["format_version"] == 2
    assert metadata["majority_labels"] == read_metadata(stored_run)["most_frequent"]
    assert metadata["run"] == report["run"]
    assert (report["run"]["selected_epoch"], report["run"]["world_size"]) == (60, 1)
    assert not report["run"].keys() & {"kept_epoch", "processes"}
    evaluate_run(stored_run, ["metrics=[rouge_l]"])
    assert read_tree(stored_run) == files


@pytest.mark.parametrize("failing_file", ["run.json", "config.yaml", None])
def test_interrupted_migration_loses_nothing(stored_run, monkeypatch, failing_file):
    def fsync(descriptor):
        if list(stored_run.glob(f".*.{failing_file}")):
            raise OSError(errno.ENOSPC, "No space left on device")

    run = RunDirectory(stored_run)
    config, metadata, report = run.read_config(), run.read_metadata(), run.read_metrics()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError if failing_file else InputError):
            main([f"resume={stored_run}", "trainer.max_epochs=1"])  # the run already has 60
    assert (run.read_config(), run.read_metrics()) == (config, report)
    assert metadata.items() <= run.read_metadata().items()
    run.get_predictions_path().unlink()
    assert evaluate_run(stored_run).report["test"] == pytest.approx(report["test"])


def test_resume_stores_format_2(stored_run):
    fingerprint = read_metadata(stored_run)["data"]["fingerprint"]
    main([f"resume={stored_run}"])
    metadata = read_metadata(stored_run)
    assert (metadata["format_version"], metadata["data"]["fingerprint"]) == (2, fingerprint)
    assert "most_frequent" not in metadata
    assert read_metrics(stored_run)["run"]["selected_epoch"] == 60
    assert not re.search(r"onocap\.|topics", (stored_run / "config.yaml").read_text())


def test_format_1_run_rejects_changed_recordings(stored_run):
    write_audio(stored_run.parent / "machine/normal_0.wav", make_tone(440, 2))
    with pytest.raises(InputError, match="data has changed"):
        main(["resume=injected_run"])


def test_format_1_run_rejects_changed_synthesis_settings(stored_run):
    path = stored_run.with_name("simulated_run") / "config.yaml"
    path.write_text(path.read_text().replace("seconds: 1", "seconds: 2"))
    with pytest.raises(InputError, match="data has changed"):
        main(["resume=simulated_run"])


@pytest.mark.parametrize("command", [evaluate_run, lambda run: main([f"resume={run}"])])
def test_newer_format_is_rejected_before_its_config_is_parsed(stored_run, command):
    (stored_run / "run.json").write_text(json.dumps({"format_version": 3}))
    (stored_run / "config.yaml").write_text("a: 1")
    with pytest.raises(InputError, match=r"format version 3, .* up to 2; upgrade onocap"):
        command(stored_run)
