"""Cross-validation, scores with confidence intervals, controls and ablation."""
