"""HTTP requests and paged reads."""
