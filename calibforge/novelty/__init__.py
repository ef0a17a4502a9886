"""Keeping repeats and benchmark leaks out of a run."""
