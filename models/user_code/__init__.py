"""Import, fingerprint and train a user's own classes and functions."""
