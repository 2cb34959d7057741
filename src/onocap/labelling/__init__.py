"""`onocap label`: a web app for captioning, transcription, vetting and listening tests."""
