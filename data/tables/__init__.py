"""Table file readers and column type inference."""
