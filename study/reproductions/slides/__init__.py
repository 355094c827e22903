"""Reproduction of Fujimori's slides."""
