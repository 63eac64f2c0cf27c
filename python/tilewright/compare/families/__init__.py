"""Random cases and peers, a module for each group of operators."""
