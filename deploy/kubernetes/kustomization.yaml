# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: calibforge
resources: [namespace.yaml, rbac.yaml, policies.yaml]
