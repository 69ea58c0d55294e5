"""Sensors that behave alike in poke, reschedule and deferred mode."""
