"""Replaces libraries in a running process."""
