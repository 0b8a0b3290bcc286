"""Paired statistics between sets of predictions for the same cases."""
