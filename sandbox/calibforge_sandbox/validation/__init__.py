"""Every check on a task that needs no model."""
