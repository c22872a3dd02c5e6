"""The HTTP server, its session state, and a simulated client."""
