"""Grading: run a task's tests where the solver worked, and trust only what they wrote."""
