"""This folder is a package so that mypy can tell its run.py from the one above it."""
