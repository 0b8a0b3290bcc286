"""Reading images, outlines, tables and whole datasets."""
