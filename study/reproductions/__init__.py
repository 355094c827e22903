"""The experiments of the thesis and the slides, and a verdict on each of their claims."""
