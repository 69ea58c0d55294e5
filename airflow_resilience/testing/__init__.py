"""Help for testing pipelines."""
