"""The public functions: each validates its arguments, reads, computes and builds a result."""
