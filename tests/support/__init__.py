"""Servers and fixtures that the tests share."""
