"""PostgreSQL transactions and loads."""
