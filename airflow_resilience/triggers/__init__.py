"""Triggers. Their class paths and arguments are a stored format."""
