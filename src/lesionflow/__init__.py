"""Lesion classifiers."""
