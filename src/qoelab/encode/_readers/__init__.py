"""Reading of the source clip."""
