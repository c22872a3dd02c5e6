"""The search for encoder settings. It requests measurements, and neither encodes nor reads a file."""
