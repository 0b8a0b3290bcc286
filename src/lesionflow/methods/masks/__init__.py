"""Steps that decide each image's region."""
