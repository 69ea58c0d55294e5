"""What a sensor asks, what it makes of the answer, and when it asks again: the same in every mode."""
