"""Classifiers, and resampling in feature space."""
