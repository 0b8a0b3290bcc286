"""The commands' arguments. Each imports its work when it is called, so the rest start quickly."""
