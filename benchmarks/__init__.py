"""Benchmarks, and the inputs that they share with the tests. Not part of the wheel."""
