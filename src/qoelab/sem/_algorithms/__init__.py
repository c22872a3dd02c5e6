"""Model structure, sampling and statistics on arrays."""
