"""The HTML report: one file, with its charts and every candidate, that needs no network."""
