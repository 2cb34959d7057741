import json
import os
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, TINY_CAPTIONER, make_tone, make_white_noise, read_metrics, write_audio

pytestmark = pytest.mark.slow


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix() for path in paths if path.suffix != ".pyc"}


def test_wheel_contains_every_file_and_runs_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-d", tmp_path, "-t", "wheel"],
        cwd=ROOT,
        check=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    site, work = tmp_path / "環境 [1], a", tmp_path / "作業 [2], b"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    installed_files = list_files(site)
    assert list_files(site / "onocap") == list_files(ROOT / "src/onocap") | {
        f"configs/{name}" for name in list_files(ROOT / "configs")
    }

    def run_python(program, *arguments):
        environment = os.environ | {"PYTHONPATH": str(site), "ONOCAP_CACHE": str(work / "cache")}
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.check_output(command, cwd=work, env=environment, encoding="utf-8")

    write_audio(work / "前.wav", make_white_noise(0, 2))
    write_audio(work / "後.wav", make_white_noise(1, 2) + make_tone(2000, 2))
    assert run_python("import onocap; print(onocap.__file__)").startswith(str(site))
    command = "from onocap.cli import main; main()"
    assert json.loads(run_python(command, "explain", "前.wav", "後.wav", "--json"))["changes"]
    run_python(command, "train", *TINY_CAPTIONER, "trainer.max_epochs=1", "output_dir=結果 [3], c")
    assert read_metrics(work / "結果 [3], c")["run"]["steps"] == 4
    assert list_files(site) == installed_files
