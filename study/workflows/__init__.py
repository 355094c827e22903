"""One module for each user-facing operation, shared by the CLI and the Python API."""
