"""Layers that compute the same function as their `torch.nn` counterparts, faster."""
