# Nothing goes in or out of any pod. For sandboxes with network, the daemon adds a policy of its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: calibforge-deny-all, namespace: calibforge}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# Lets the daemon's two probe pods reach each other, so that it can prove that other rules stop them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: calibforge-probe, namespace: calibforge}
spec:
  podSelector:
    matchLabels: {calibforge.network: probe}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {calibforge.probe: "true"}}}]
      ports: [{protocol: TCP, port: 8080}]
  egress:
    - to: [{podSelector: {matchLabels: {calibforge.probe: "true"}}}]
      ports: [{protocol: TCP, port: 8080}]
