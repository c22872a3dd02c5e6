"""The public functions. Each validates its options, reads its input, computes and builds a result."""
