"""Hooks with retry, a shared circuit breaker and a shared rate limit."""
