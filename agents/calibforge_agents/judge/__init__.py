"""The judge: reviews tasks and explains attempts. It never changes a verdict."""
