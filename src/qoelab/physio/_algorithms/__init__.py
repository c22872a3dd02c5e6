"""Signal processing, learning and statistics on arrays."""
