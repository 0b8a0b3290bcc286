"""Steps that scale, project or select features."""
