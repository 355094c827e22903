"""Image discovery and decoding."""
