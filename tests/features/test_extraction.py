import numpy as np
import pytest
from helpers import run_process

from onocap.data.corpora import simulated
from onocap.data.splits import Split
from onocap.features import extraction
from onocap.features.log_mel import LogMel


@pytest.mark.parametrize("min_clips", [pytest.param(1, marks=pytest.mark.slow), 10**9])
def test_extract_all_equals_serial_extraction(monkeypatch, min_clips):
    monkeypatch.setattr(extraction, "MIN_CLIPS_FOR_PROCESSES", min_clips)
    monkeypatch.setattr(extraction, "MAX_BATCH_SAMPLES", 50_000)
    items = simulated.load(["stationary"], Split(), 40, seconds=2, variety="wide").items
    clips, frontend = [clip for item in items for clip in item.clips], LogMel()
    for clip, features in zip(clips, extraction.extract_all(clips, frontend), strict=True):
        np.testing.assert_allclose(features, frontend.extract(clip.read()), atol=0.07)


# It has no `__main__` guard and defines its own classes, as a notebook does.
GROWING_CACHE_SCRIPT = """
import builtins, os, time
import numpy as np, torch
from onocap.errors import InputError
from onocap.features import extraction
from onocap.features.base import FrontEnd

class ProcessId(FrontEnd):
    def extract(self, waveform):
        return np.array([os.getpid()])

class CachingClip(int):
    def read(self):
        if self == 128:  # in a worker's second chunk; loky checks the memory once per second
            builtins.audio_cache = np.ones(400_000_000, np.uint8)
            time.sleep(1.1)
        if self == 640:
            raise InputError("clip 640 is corrupt")

extraction.MIN_CLIPS_FOR_PROCESSES, extraction.cpu_count = 1, lambda: 2
random_state, process_ids = torch.get_rng_state(), set()
try:
    for features in extraction.extract_all(list(map(CachingClip, range(700))), ProcessId()):
        process_ids.add(int(features[0]))
except InputError as error:
    print(len(process_ids - {os.getpid()}), torch.equal(random_state, torch.get_rng_state()), error)
"""


@pytest.mark.slow
def test_workers_of_an_unguarded_script_keep_their_caches_and_report_errors(tmp_path):
    (script := tmp_path / "script.py").write_text(GROWING_CACHE_SCRIPT)
    assert run_process(script, cache=tmp_path) == "2 True clip 640 is corrupt\n"
