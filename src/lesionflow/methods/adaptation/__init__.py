"""Fitting a trained model to the unlabelled images of another site."""
