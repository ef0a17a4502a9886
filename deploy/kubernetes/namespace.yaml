apiVersion: v1
kind: Namespace
metadata:
  name: calibforge
  labels:
    # Sandboxes run as root, which rules out "restricted". They need no privilege beyond that.
    pod-security.kubernetes.io/enforce: baseline
