"""The public functions, and the measurement that connects the readers to the algorithms."""
