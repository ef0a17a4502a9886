"""What a run has made, as task folders and training data."""
