"""`run --demo`: the real pipeline, with the models' replies scripted."""
