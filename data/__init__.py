"""Sources of samples, their splits and their preparation."""
