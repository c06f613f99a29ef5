"""From sources to libraries in the cache."""
