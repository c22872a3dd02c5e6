"""The search for settings at which a model reaches a target value."""
