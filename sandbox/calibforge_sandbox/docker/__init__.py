"""The Docker back end. It also serves Podman and remote engines."""
