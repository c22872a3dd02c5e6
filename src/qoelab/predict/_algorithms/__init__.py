"""Learning, evaluation and planning on arrays."""
