from dataclasses import replace

from onocap.data.corpora import simulated
from onocap.data.splits import Split
from onocap.metrics import Item
from onocap.models.files import load_model
from onocap.reports.pictures import example_figure, write_examples
from onocap.training.train import extract_features


def test_examples_show_heatmaps_and_escape_text(captioner_run, transcriber_run, tmp_path):
    for run, title in (transcriber_run, "CTC alignment"), (captioner_run, "attention, after"):
        model = load_model(run)
        item = replace(simulated.load(model.target_names, Split(), 4, 1).items[0], id="<i>")
        cache = extract_features([item], model)
        figure = example_figure(model, item, cache.get_features(item.clips))
        assert figure.axes[-1].get_title() == title
    write_examples(
        tmp_path / "page.html", "<u>", model, [item], cache, [Item("a", "<b>", ("<s>x",))]
    )
    page = (tmp_path / "page.html").read_text()
    assert all(f"<{tag}>" not in page and f"&lt;{tag}&gt;" in page for tag in "iubs")
