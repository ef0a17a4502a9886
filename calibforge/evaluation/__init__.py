"""The commands that work through folders of Harbor tasks: `eval` and `validate`."""
