"""Steps that plan extra training samples."""
