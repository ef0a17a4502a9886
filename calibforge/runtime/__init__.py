"""The daemon: it wires actors to the round manager, and keeps work within its limits."""
