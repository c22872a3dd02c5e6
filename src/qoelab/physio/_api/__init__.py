"""The public functions. Each validates its arguments, reads, computes and builds a result."""
