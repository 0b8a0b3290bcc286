"""Plots, HTML pages and the MLflow record."""
