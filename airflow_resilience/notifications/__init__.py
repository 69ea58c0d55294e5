"""Alerts for the person on call."""
