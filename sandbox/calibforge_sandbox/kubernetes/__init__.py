"""The Kubernetes back end. Its client is an optional extra, imported only on connecting."""
