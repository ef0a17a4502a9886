"""Actors. Each turns one command into one result event."""
