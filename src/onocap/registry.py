"""The names by which configs and stored models refer to onocap's classes and functions.

Stored files contain these names, so a name never changes. Its import path may change freely.
The `pretrained_*` names are factories that load weights; `model.json` stores what they return.
"""

from importlib import import_module
from typing import Any

MODELS = {
    "captioner": "onocap.models.captioner.Captioner",
    "change_classifier": "onocap.models.change_classifier.ChangeClassifier",
    "blstm_ctc": "onocap.models.blstm_ctc.BlstmCtc",
    "gmm_hmm": "onocap.models.gmm_hmm.GmmHmm",
    "mbr_transcriber": "onocap.models.mbr_transcriber.MbrTranscriber",
    "word_classifier": "onocap.models.word_classifier.WordClassifier",
}
ENCODERS = {
    "spaattn": "onocap.models.encoders.spaattn.SpatialAttention",
    "traenc": "onocap.models.encoders.traenc.TraEnc",
    "panns_traenc": "onocap.models.encoders.panns_traenc.PannsTraEnc",
    "difference_encoder": "onocap.models.encoders.difference_encoder.DifferenceEncoder",
    "classifier_encoder": "onocap.models.encoders.classifier_encoder.ClassifierEncoder",
    "pretrained_panns_encoder": "onocap.models.encoders.panns_traenc.build_encoder",
    "hub_traenc": "onocap.models.encoders.pretrained_traenc.PretrainedTraEnc",
    "pretrained_hub_encoder": "onocap.models.encoders.pretrained_traenc.build_encoder",
}
FRONTENDS = {
    "log_mel": "onocap.features.log_mel.LogMel",
    "mfcc": "onocap.features.log_mel.Mfcc",
    "spectral_statistics": "onocap.features.spectral_statistics.StatisticsFrontend",
    "event_statistics": "onocap.features.event_statistics.EventStatistics",
    "cnn14": "onocap.features.cnn14.Cnn14",
    "cnn14_log_mel": "onocap.features.cnn14.Cnn14LogMel",
    "clip_embedding": "onocap.features.pretrained.frontends.ClipEmbedding",
    "frame_embedding": "onocap.features.pretrained.frontends.FrameEmbedding",
    "sample_frames": "onocap.features.pretrained.frontends.SampleFrames",
    "audio_network": "onocap.features.pretrained.networks.AudioNetwork",
    "ast_network": "onocap.features.pretrained.networks.AstNetwork",
    "clap_network": "onocap.features.pretrained.networks.ClapNetwork",
    "whisper_network": "onocap.features.pretrained.networks.WhisperNetwork",
    "pretrained_panns_frontend": "onocap.models.encoders.panns_traenc.build_frontend",
    "pretrained_hub_frontend": "onocap.models.encoders.pretrained_traenc.build_frontend",
    "pretrained_clip_embedding": "onocap.features.pretrained.frontends.load_clip_embedding",
}
CORPORA = {
    "simulated": "onocap.data.corpora.simulated.load",
    "injected": "onocap.data.corpora.injected.load",
    "manifest": "onocap.data.corpora.manifest.load",
    "mimii_change": "onocap.data.corpora.manifest.load_mimii_change",
    "rwcp": "onocap.data.corpora.rwcp.load",
    "esc50": "onocap.data.corpora.esc50.load",
    "lexicon": "onocap.data.corpora.lexicon.load",
}
LOGGERS = {
    "csv_logger": "pytorch_lightning.loggers.CSVLogger",
    "tensorboard_logger": "pytorch_lightning.loggers.TensorBoardLogger",
    "wandb_logger": "pytorch_lightning.loggers.WandbLogger",
    "mlflow_logger": "pytorch_lightning.loggers.MLFlowLogger",
}
OPTIMIZERS = {"adamw": "torch.optim.AdamW", "adam": "torch.optim.Adam", "sgd": "torch.optim.SGD"}
SCHEDULERS = {
    "linear_scheduler": "onocap.training.schedulers.build_linear_scheduler",
    "cosine_scheduler": "onocap.training.schedulers.build_cosine_scheduler",
    "inverse_sqrt_scheduler": "onocap.training.schedulers.build_inverse_sqrt_scheduler",
}
LOCAL_LOGGERS = ("csv_logger", "tensorboard_logger")  # they write only to their `save_dir`
DETECTORS = {"anomaly_detector": "onocap.models.anomaly_detector.AnomalyDetector"}
REGISTRY = MODELS | ENCODERS | FRONTENDS | DETECTORS | CORPORA | LOGGERS | OPTIMIZERS | SCHEDULERS
NAMES_BY_PATH = {path: name for name, path in REGISTRY.items()}
# The import paths that these classes had in format 1.
FORMAT_1_CLASSES = {
    "onocap.models.captioner.Captioner": "captioner",
    "onocap.models.explainer.Explainer": "change_classifier",
    "onocap.models.blstm_ctc.BlstmCtc": "blstm_ctc",
    "onocap.models.gmm_hmm.GmmHmm": "gmm_hmm",
    "onocap.models.consensus.Consensus": "mbr_transcriber",
    "onocap.models.encoders.spaattn.SpatialAttention": "spaattn",
    "onocap.models.encoders.traenc.TraEnc": "traenc",
    "onocap.models.encoders.contrast.Contrast": "difference_encoder",
    "onocap.models.encoders.contrast.Portraits": "spectral_statistics",
    "onocap.models.frontends.LogMel": "log_mel",
    "onocap.models.frontends.Mfcc": "mfcc",
}


def import_registered(name: str) -> Any:
    module, _, attribute = REGISTRY[name].rpartition(".")
    return getattr(import_module(module), attribute)


def get_registry_name(cls: type) -> str:
    """Return the registered name of `cls`, or the import path of a class from a plugin."""
    path = f"{cls.__module__}.{cls.__qualname__}"
    return NAMES_BY_PATH.get(path, path)
