"""Files, configuration files and model archives."""
