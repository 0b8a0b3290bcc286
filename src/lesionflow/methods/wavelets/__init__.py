"""Wavelet and bandelet transforms of arrays, for use with or without a study."""
