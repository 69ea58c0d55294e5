"""Where a load's rows come from."""
