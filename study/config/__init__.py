"""User settings and the search space."""
