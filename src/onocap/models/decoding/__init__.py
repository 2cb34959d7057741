"""Search algorithms that turn model outputs into token sequences."""
