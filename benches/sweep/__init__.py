"""A benchmark that cannot be tuned to: it draws its rows from a seed, and prints the worst first."""
