# These need the testbed. scripts/test-podman and scripts/test-remote-engine start it and name them.
collect_ignore = ["live"]
