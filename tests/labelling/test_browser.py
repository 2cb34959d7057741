"""End-to-end tests of the four tasks in headless Chromium, with scripted keyboard input."""

from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner
from helpers import (
    TINY_CAPTIONER,
    make_tone,
    make_white_noise,
    parse_json_lines,
    read_metrics,
    run_training,
    write_audio,
)
from label_helpers import (
    read_csv_rows,
    run_server,
    write_events_manifest,
    write_lines,
)
from playwright.sync_api import expect

from onocap import cli
from onocap.data.corpora import manifest
from onocap.data.splits import Split

pytestmark = pytest.mark.slow


def run_cli(*arguments):
    result = CliRunner().invoke(cli.onocap, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_captioning_workflow_produces_a_trainable_manifest(tmp_path, sign_in, feature_cache):
    for index in range(8):
        stem = f"recordings/fan/test/section_00_source_test_{{}}_{index:04}_m-n_W.wav"
        write_audio(tmp_path / stem.format("normal"), make_white_noise(index, 3))
        write_audio(
            tmp_path / stem.format("anomaly"), make_white_noise(8 + index, 3) + make_tone(200, 3)
        )
    pairs, db, captions, split = (tmp_path / name for name in ("p.csv", "p.db", "c.csv", "s.csv"))
    run_cli("data", "pair", tmp_path / "recordings", "--out", pairs)
    markup_sentence = '=1+1, <img src=x> "kan" sound appeared.'

    def submit_caption(annotator):
        annotator.press("1")
        annotator.type_text("ぶーん")
        annotator.press("Enter", "0", "0", "Enter")

    command = ("pairs", pairs, "--db", db, "--token", "a-token-for-these-tests")
    with run_server(*command, cache=tmp_path) as url:
        ann, bob = sign_in(url, "<i>ann</i>"), sign_in(url, "bob")
        assert ann.get_text("#annotator") == "<i>ann</i>"
        assert ann.get_text("h2") != bob.get_text("h2")
        expect(ann.page.locator(".time").last).to_contain_text("/ 3.0 s")
        ann.press("Shift+ArrowDown", "ArrowDown")
        (before_paused, before_time), (_, after_time) = ann.get_audio_states()
        assert before_paused
        # On a slow machine, playback reaches the end at 3 s.
        assert 1 <= before_time <= after_time + 0.1 or before_time == 3
        submit_caption(ann)
    submit_caption(bob)  # the server has been killed
    assert "The server does not answer" in bob.get_text("#message")
    with run_server(*command, cache=tmp_path, port=urlsplit(url).port):
        bob.press("Enter", "PageUp")
        bob.expect_text("Saved · 1 of 1")
        bob.press("+", "s")
        bob.type_text(markup_sentence)
        bob.expect_text(markup_sentence)
        bob.press("Enter")
        ann.press("PageUp")
        ann.expect_text('A "buun" sound appeared.')
        ann.press("PageDown")
        for annotator in [ann, bob] * 3:
            submit_caption(annotator)
        ann.expect_text("All done")
        run_cli("label", "export", db, "--out", captions)
    run_cli("data", "split", captions, "--out", split)

    items = manifest.load(["stationary"], Split(), str(split)).items
    template_sentence = 'A "buun" sound appeared.'
    expected = [template_sentence] * 7 + [f"{template_sentence} {markup_sentence}"]
    assert sorted(item.references["stationary"][0] for item in items) == expected
    overrides = [override for override in TINY_CAPTIONER if not override.startswith("data.")]
    run = run_training(
        tmp_path / "run", "data=manifest", f"data.path={split}", "category=all", *overrides
    )
    assert read_metrics(run)["run"]["steps"] > 0
    predictions = parse_json_lines((run / "predictions.jsonl").read_text())
    predicted_ids = {row["id"].split("/")[0] for row in predictions}
    assert predicted_ids == {item.id for item in items if item.split == "test"}
    assert len(predicted_ids) == 2


def test_transcription_vetting_and_listening_workflow_produces_tables(tmp_path, sign_in):
    sounds, names = write_events_manifest(tmp_path, [""] * 3), ["aki", "ben", "cho"]
    words, typical, original, answers = (tmp_path / f"{name}.csv" for name in "wtoa")

    with run_server("events", sounds, "--db", tmp_path / "e.db", cache=tmp_path) as url:
        author = sign_in(url, "dai")
        author.type_text("んかーー")
        author.press("Enter")
        assert "Do not start with" in author.get_text("#message")
        author.press("Control+A")
        author.type_text("ぴー")
        author.expect_text("ピーp i:")
        author.page.dispatch_event("input", "keydown", {"key": "Enter", "isComposing": True})
        author.press("Alt+s", "PageUp")
        author.expect_text("Skipped · 1 of 1")
        for word in "ピー", "kan", "ｶﾝ":
            author.type_text(word)
            author.press("Enter")
    run_cli("label", "export", tmp_path / "e.db", "--out", words)

    vet_arguments = ("vet", words, "--db", tmp_path / "v.db", "--listeners", ",".join(names))
    with run_server(*vet_arguments, cache=tmp_path) as url:
        annotators = [sign_in(url, name) for name in names]
        for annotator in annotators * 2:  # an idle page gets the second round by polling
            if annotator.get_text(".end") and "All done" not in annotator.get_text(".end"):
                annotator.page.wait_for_timeout(3500)
            if annotator.get_text(".candidate") == "カン":
                annotator.press("n")
                annotator.type_text("pon")
                annotator.press("Enter")
            elif annotator.get_text(".candidate"):
                annotator.press("y")
        for annotator in annotators:
            annotator.expect_text("3 of 3 agreed")
    run_cli("label", "export", tmp_path / "v.db", "--out", typical, "--original", original)
    assert [row["onomatopoeia"] for row in read_csv_rows(original)] == ["ピー", "カン", "カン"]
    assert [row["onomatopoeia"] for row in read_csv_rows(typical)] == ["ピー", "ポン", "ポン"]

    self_labels = write_lines(tmp_path / "own.csv", "listener,id,transcription", "aki,e0,プー")
    sources = ("--source", f"OD={original}", "--source", f"TOD={typical}", "--own", self_labels)
    with run_server("listen", sounds, "--db", tmp_path / "l.db", *sources, cache=tmp_path) as url:
        for name, word in zip(names, ["pii", "pon", "puu"], strict=True):
            annotator = sign_in(url, name)
            while not annotator.get_text(".end"):
                assert "OD" not in annotator.page.content()
                if candidate := annotator.get_text(".candidate"):
                    annotator.press("n" if candidate == "カン" else "y")
                else:
                    annotator.type_text(word)
                    annotator.press("Enter")
    run_cli("label", "export", tmp_path / "l.db", "--out", answers, "--tables", tmp_path)
    table4 = read_csv_rows(tmp_path / "miyazaki2018_table4.csv")
    assert [(row["source"], float(row["acceptable"]), row["judgements"]) for row in table4] == [
        ("OD", 3 / 9, "9"),
        ("TOD", 1, "9"),
        ("Self-labeled", 1, "1"),
    ]
    table5 = read_csv_rows(tmp_path / "miyazaki2018_table5.csv")
    assert table5[0] == {"id": "e0", "aki": "p i:", "ben": "p o N", "cho": "p u:"}
