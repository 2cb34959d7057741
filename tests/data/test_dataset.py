import pickle

import pytest
import torch
from helpers import make_white_noise, write_audio
from torch.utils.data import DataLoader

import onocap
from onocap.errors import InputError


@pytest.mark.parametrize("worker_count", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_data_loader_yields_padded_waveforms_and_texts(tmp_path, worker_count):
    waveforms = [make_white_noise(n, 0.1 * (n + 1)) for n in range(8)]
    for n, waveform in enumerate(waveforms):
        write_audio(tmp_path / f"{n}.wav", waveform, subtype="FLOAT")
    rows = [
        f"p{n},{2 * n}.wav,{2 * n + 1}.wav,{'train' if n else 'test'},A {n},B" for n in range(4)
    ]
    (path := tmp_path / "m.csv").write_text(
        "\n".join(["id,before,after,split,caption,caption_2", *rows])
    )
    corpus = onocap.load_corpus("data=manifest", f"data.path={path}", "category=caption")
    dataset = onocap.CorpusDataset(corpus, "train")
    first, last = DataLoader(
        dataset, 2, num_workers=worker_count, collate_fn=onocap.collate_samples
    )
    assert (first["ids"], last["ids"]) == (["p1", "p2"], ["p3"])
    assert first["targets"] == first["references"] == {"caption": [["A 1", "B"], ["A 2", "B"]]}
    assert first["lengths"].tolist() == [[4800, 6400], [8000, 9600]]
    assert first["waveforms"].shape == (2, 2, 9600)
    expected = torch.cat([torch.tensor(waveforms[3]), torch.zeros(3200)])
    torch.testing.assert_close(first["waveforms"][0, 1], expected, rtol=0, atol=0)


def test_synthesized_dataset_is_picklable_and_returns_copies():
    corpus = onocap.load_corpus("data.size=10", "data.seconds=1")
    dataset = onocap.CorpusDataset(corpus)
    expected = dataset[0]["waveforms"][0].clone()
    dataset[0]["waveforms"][0].zero_()
    assert expected.any()
    assert torch.equal(pickle.loads(pickle.dumps(dataset))[0]["waveforms"][0], expected)
    with pytest.raises(InputError, match="unknown split 'dev'"):
        onocap.CorpusDataset(corpus, "dev")
