"""Where candidates come from: files, `add`, imported tasks, and the daemon's own ideas."""
