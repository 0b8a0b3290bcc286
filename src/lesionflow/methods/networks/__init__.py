"""Torch modules, and the loop that trains them. Importing any of them imports torch."""
