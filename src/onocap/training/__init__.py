"""Training a model: the batch loader, the Lightning modules and checkpoints."""
