"""Probing a trained model on held-out images: speckle, maps, importance and cost."""
