"""Simulation, coding and statistics on arrays."""
