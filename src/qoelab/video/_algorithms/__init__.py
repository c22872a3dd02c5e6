"""Video metrics, frame alignment and BD-rate, on pictures and arrays."""
