"""The cases of each family of operators."""
