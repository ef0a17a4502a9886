# A real two-node cluster and a registry, inside the testbed. Node n2 is tainted, so that tests can break it,
# and has a public address.
REGISTRY=127.0.0.1:5000

start_registry() {
    perl -e 'print "lab:", crypt("secret", q($2b$04$) . "a" x 22), "\n"' >"$TESTBED/htpasswd"
    cat >"$TESTBED/registry.yaml" <<END
version: 0.1
storage: {filesystem: {rootdirectory: $TESTBED/registry}}
http: {addr: "$REGISTRY"}
auth: {htpasswd: {realm: test, path: $TESTBED/htpasswd}}
END
    serve registry docker-registry serve "$TESTBED/registry.yaml"
    await registry docker login --username lab --password secret "$REGISTRY"
}

# write_kubeconfig FILE TOKEN
write_kubeconfig() {
    cat >"$1" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://10.95.0.1:6443", certificate-authority: $TESTBED/certs/apiserver.crt}}]
users: [{name: test, user: {token: $2}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: calibforge}}]
current-context: test
END
}

start_control_plane() {
    local key=$TESTBED/accounts.key
    openssl genrsa -out "$key" 2048 2>/dev/null
    export KUBECONFIG=$TESTBED/admin.yaml ADMIN_TOKEN=$(openssl rand -hex 16)
    echo "$ADMIN_TOKEN,admin,1,system:masters" >"$TESTBED/tokens"
    write_kubeconfig "$KUBECONFIG" "$ADMIN_TOKEN"
    serve etcd etcd --data-dir /run/etcd
    serve apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir "$TESTBED/certs" \
        --advertise-address 10.95.0.1 --service-cluster-ip-range 10.97.0.0/24 \
        --authorization-mode RBAC --token-auth-file "$TESTBED/tokens" --service-account-issuer test \
        --service-account-key-file "$key" --service-account-signing-key-file "$key" \
        --kubelet-preferred-address-types InternalIP
    await apiserver kubectl get --raw /readyz
    serve scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
    serve controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
    serve enforcer python scripts/cluster/enforcer.py
}

# The kubelet insists on these kernel settings. It is shown copies, and the host's stay as they are.
shield_kernel() {
    for folder in vm kernel; do
        mount --bind -o ro "/proc/sys/$folder" "/proc/sys/$folder"
    done
    for setting in kernel/panic_on_oops=1 kernel/panic=10 vm/overcommit_memory=1; do
        echo "${setting#*=}" >"$TESTBED/${setting#*/}"
        mount --bind "$TESTBED/${setting#*/}" "/proc/sys/${setting%=*}"
    done
}

configure_node() {
    local node=$TESTBED/n$1
    mkdir -p "$node"/{cni,hosts,kubelet}
    for hierarchy in $(findmnt -nro TARGET -t cgroup,cgroup2); do mkdir -p "$hierarchy/$CGROUP-n$1"; done
    cat >"$node/cni/10-pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "n$1", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "subnet": "10.98.$1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >"$node/containerd.toml" <<END
version = 2
root = "$node/containerd"
state = "/run/n$1"
grpc.address = "/run/n$1/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "local.test/pause:1"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$node/cni"}
registry.config_path = "$node/hosts"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.other.runtime_type = "io.containerd.runc.v2"
END
    cat >"$node/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/n$1/containerd.sock
port: 1025$1
healthzPort: 0
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /$CGROUP-n$1
podLogsDir: $node/logs
podPidsLimit: 200
singleProcessOOMKill: true
registryPullQPS: 0
failSwapOn: false
makeIPTablesUtilChains: false
evictionHard: {nodefs.available: 1%}
imageGCHighThresholdPercent: 100
featureGates: {KubeletInUserNamespace: true}
END
}

# start_node NUMBER ADDRESS [KUBELET_OPTION...]
start_node() {
    local node=$TESTBED/n$1
    configure_node "$1"
    serve "containerd-n$1" containerd --config "$node/containerd.toml"
    await "containerd-n$1" ctr --address "/run/n$1/containerd.sock" --namespace k8s.io images import "$TESTBED/pause.tar"
    serve "kubelet-n$1" kubelet --kubeconfig "$KUBECONFIG" --config "$node/kubelet.yaml" --root-dir "$node/kubelet" \
        --cert-dir "$node/certs" --node-ip "$2" --hostname-override "n$1" "${@:3}"
    await "kubelet-n$1" kubectl wait --for condition=Ready "node/n$1"
}

start_cluster() {
    start_docker
    start_registry
    tar -c -C /usr/bin catatonit | docker import --change 'ENTRYPOINT ["/catatonit", "-P"]' - local.test/pause:1 >/dev/null
    docker save local.test/pause:1 >"$TESTBED/pause.tar"
    shield_kernel
    start_control_plane
    start_node 1 10.95.0.1
    ip address add 198.51.100.2 dev uplink
    start_node 2 198.51.100.2 --register-with-taints spare=true:NoSchedule

    kubectl apply --kustomize deploy/kubernetes
    kubectl create secret docker-registry registry --docker-server "$REGISTRY" --docker-username lab --docker-password secret
    await controllers kubectl get serviceaccount default
    write_kubeconfig "$TESTBED/daemon.yaml" "$(kubectl create token calibforge --duration 24h)"
    cat >"$CALIBFORGE_TEST_CONFIG" <<END
[sandbox]
backend = "kubernetes"

[sandbox.kubernetes]
registry = "$REGISTRY/calibforge"
pull_secrets = ["registry"]
kubeconfig = "$TESTBED/daemon.yaml"
private_networks = ["198.51.100.0/24"]
cpu_request = 0.01
memory_request = 0.1
END
}
