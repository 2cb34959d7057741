"""Audio decoding, the STFT and activity detection."""
