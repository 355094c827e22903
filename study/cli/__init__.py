"""The `quickstudy` command."""
