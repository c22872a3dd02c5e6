"""The one table reader and the one table writer."""
