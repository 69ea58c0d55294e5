"""Speed and memory, as ratios to peers measured in one interleaved run."""
