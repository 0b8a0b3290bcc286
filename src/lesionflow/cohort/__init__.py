"""Who is in the study: duplicates, groups, splits and shortcut probes."""
