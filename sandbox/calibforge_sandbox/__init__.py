"""Task folders, images, containers, the shell and the verifier. Knows nothing of models."""
