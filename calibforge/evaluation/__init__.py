"""`calibforge eval`: rollouts of one model on any Harbor tasks."""
