"""Dataset curation: downloading and pairing recordings, splitting and validating manifests."""
