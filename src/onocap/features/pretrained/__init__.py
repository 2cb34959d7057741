"""Front ends from the audio encoders of Hugging Face `transformers`."""
