# These need a cluster. scripts/test-kubernetes starts one and names them.
collect_ignore = ["live"]
