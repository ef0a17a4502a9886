# The daemon's login. Sandboxes get no token at all.
apiVersion: v1
kind: ServiceAccount
metadata: {name: calibforge, namespace: calibforge}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: calibforge, namespace: calibforge}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list]
  # For `calibforge doctor`. In a Role, this covers only the Role's own namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: calibforge, namespace: calibforge}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: calibforge}
subjects:
  - {kind: ServiceAccount, name: calibforge, namespace: calibforge}
