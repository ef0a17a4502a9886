"""The event log, which is the only truth about a run."""
