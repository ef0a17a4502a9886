"""The author: researches a clue, writes a task, and revises it on feedback."""
