_target_: spaattn
bands: ${features.bands}
width: 64
channels: 16
join: time  # the concatenation axis of [before : after : after - before]; or features
stem: ${stem.default}  # conv: attend to subsampled feature maps; linear: to the log-mels
