"""One client for every OpenAI-compatible provider."""
