"""Replication of studies to MLflow."""
