"""The model client, the agent loop, and the author, solver and judge that run on it."""
