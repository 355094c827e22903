"""Console summaries, DataFrames, recommendations and the HTML report."""
