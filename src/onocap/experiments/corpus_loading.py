"""`onocap.load_corpus`: the corpus of a training command, without training."""

from onocap.data.items import Corpus
from onocap.experiments import config
from onocap.experiments.overrides import compose_config, translate_config_errors


def load_corpus(*overrides: str) -> Corpus:
    """Return the items and splits that `onocap train` would use with the same overrides."""
    with translate_config_errors():
        return config.load_corpus(config.resolve_config(compose_config(overrides)))
