"""Paged reads of HTTP APIs."""
