"""CalibForge turns vague clues into solver-calibrated terminal tasks."""
