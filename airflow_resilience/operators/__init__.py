"""Operators that call APIs and load PostgreSQL."""
