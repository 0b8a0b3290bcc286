"""Steps that turn images into feature blocks."""
