"""Features of EEG, ECG and breathing signals."""
