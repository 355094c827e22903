"""Conversion of raw input to network input, shared by training and prediction."""
