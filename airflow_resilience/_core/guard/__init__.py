"""Retry, circuit breaker and rate limit, over state that processes share."""
