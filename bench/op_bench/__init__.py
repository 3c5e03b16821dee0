"""The cases, peers and trials of operators.py."""
