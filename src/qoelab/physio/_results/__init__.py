"""The results of the physio functions."""
