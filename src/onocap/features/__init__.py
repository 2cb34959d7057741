"""Front ends, which map waveforms to features, and the feature cache."""
