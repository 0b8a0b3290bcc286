"""Grids over params: what to try, the cohorts to try it on, and the leaky protocols."""
