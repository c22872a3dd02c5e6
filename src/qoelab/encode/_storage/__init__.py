"""The files that a job writes: encodes, their scores, and the delivered clips."""
