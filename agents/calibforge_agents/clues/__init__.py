"""Inventing clues."""
