"""The objective, the sampler, pruning, the trial loop and the final evaluation."""
