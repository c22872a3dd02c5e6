"""Cross-validation, calibration and the statistics of ITU-T P.1401."""
