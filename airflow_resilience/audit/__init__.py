"""Rules that check DAGs against the production checklist."""
