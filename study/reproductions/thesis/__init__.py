"""Reproduction of Hirayama's thesis."""
