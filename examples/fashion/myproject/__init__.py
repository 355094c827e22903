"""An ordinary Lightning project: nothing in it imports Quickstudy."""
