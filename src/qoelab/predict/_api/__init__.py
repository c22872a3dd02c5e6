"""The public functions, one module a task, so that each imports only what it needs."""
