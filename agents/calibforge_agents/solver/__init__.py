"""The solver: the three-tool scaffold that calibration, distillation and evaluation all use."""
