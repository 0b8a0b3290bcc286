"""The model bundle and the predictor."""
