import pytest
from helpers import TINY_CAPTIONER, make_white_noise, write_audio


@pytest.fixture
def manifest_overrides(tmp_path):
    """Overrides for a manifest whose test pairs are far louder, and contain a unique word."""
    rows = ["id,before,after,split,stationary"]
    for n in range(11):
        split, level, word = ("test", 0.3, "secret") if n > 7 else ("train", 0.003, "known")
        for side in 0, 1:
            waveform = make_white_noise(2 * n + side, 0.3 + n / 20, level)
            write_audio(tmp_path / f"{n}{side}.wav", waveform)
        rows.append(f"{n:03},{n}0.wav,{n}1.wav,{split},A {word} sound {n % 2}.")
    (tmp_path / "音 pairs.csv").write_text("\n".join(rows))
    tiny = [override for override in TINY_CAPTIONER if not override.startswith("data.")]
    return ["data=manifest", f"data.path={tmp_path / '音 pairs.csv'}", *tiny]
