"""The frozen policy beside the baseline, trial for trial."""
