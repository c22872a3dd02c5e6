"""Statistical routines that several areas share."""
