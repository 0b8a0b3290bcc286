"""Steps that turn an image and its region into a fixed-size tensor."""
