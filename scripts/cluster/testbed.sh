# Shared by the scripts that test other back ends: a throwaway machine, made of Linux namespaces.
# It has its own processes, mounts and network, with no route out, and its own layer over /usr and /etc.
# So the host's packages, firewall and Docker engine stay as they are, and all ends with the script.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() { echo "${0##*/}: $*" >&2; exit 2; }

# testbed DEBIAN_PACKAGES [ARGUMENT...]: runs the script's `prepare` on the host, then its `main` inside.
testbed() {
    if [[ $$ == 1 ]]; then
        furnish
        main "${@:2}"
        return
    fi
    [[ $EUID == 0 ]] || fail "needs root, to make namespaces"
    type -P apt-get dockerd >/dev/null || fail "needs Debian 12 with Docker Engine"
    export TESTBED CGROUP
    TESTBED=$(mktemp -d /tmp/calibforge-testbed.XXXXXX)
    CGROUP=${TESTBED##*/}
    trap clear_away EXIT
    PATH=$(scripts/venv):$TESTBED/tools/bin:$PATH
    download $1 dnsmasq-base iproute2 iptables nftables openssl
    python scripts/cluster/base_image.py
    docker save calibforge-base:1 >"$TESTBED/base.tar"
    if declare -F prepare >/dev/null; then prepare; fi
    unshare --net --mount --pid --uts --fork --kill-child --mount-proc bash "scripts/${0##*/}" "${@:2}" <&0 &
    wait $!
}

download() {
    local apt=(apt-get -qq -o APT::Sandbox::User=root -o Debug::NoLocking=1)
    apt+=(-o "Dir::State::Lists=$TESTBED/apt/lists" -o "Dir::Cache=$TESTBED/apt")
    mkdir -p "$TESTBED"/apt/{lists,archives}/partial
    # One unreachable third-party source fails the update, though Debian's own list has arrived.
    "${apt[@]}" update 2>/dev/null || true
    "${apt[@]}" install --download-only --no-install-recommends --no-upgrade --yes "$@" >/dev/null
}

clear_away() {
    kill -KILL $(jobs -p) 2>/dev/null || true
    # A control group can go only when its last process has. Podman's has a fixed name.
    find /sys/fs/cgroup -depth -type d -path '*/libpod_parent*' -delete 2>/dev/null || true
    for _ in {1..20}; do
        find /sys/fs/cgroup -depth -type d -path "*/$CGROUP*" -delete 2>/dev/null && break
        sleep 0.5
    done
    rm -rf "$TESTBED"
}

furnish() {
    mkdir "$TESTBED"/{logs,pids}
    for folder in usr etc var; do
        mkdir -p "$TESTBED/layers/$folder"/{upper,work}
        mount -t overlay -o "lowerdir=/$folder,upperdir=$TESTBED/layers/$folder/upper,workdir=$TESTBED/layers/$folder/work" \
            overlay "/$folder"
    done
    mount -t tmpfs tmpfs /run
    mount --make-rshared /
    # Only into the layered folders and the links to them: / itself is the host's.
    local layered=(bin etc lib sbin usr var)
    mkdir -p "${layered[@]/#/$TESTBED/unpacked/}"
    find "$TESTBED/apt/archives" -name '*.deb' -exec dpkg-deb --extract {} "$TESTBED/unpacked" \;
    tar -c -C "$TESTBED/unpacked" "${layered[@]}" | tar -x --keep-directory-symlink --no-overwrite-dir -C /
    ldconfig
    unset "${!DOCKER_@}" "${!KUBE@}"
    export HOME=$TESTBED/home CALIBFORGE_TEST_CONFIG=$TESTBED/config.toml
    mkdir "$HOME"
    rm -f /etc/hosts /etc/resolv.conf
    echo "127.0.0.1 localhost $HOSTNAME" >/etc/hosts
    echo "nameserver 10.96.0.53" >/etc/resolv.conf
    make_outside
}

# A neighbour that stands for the rest of the world: a name server, and a web server on one public
# and two private addresses.
make_outside() {
    ip link set lo up
    echo 1 >/proc/sys/net/ipv4/ip_forward
    ip netns add outside
    ip link add uplink type veth peer name uplink netns outside
    ip address add 10.95.0.1/30 dev uplink
    ip link set uplink up
    for address in 10.95.0.2/30 10.96.0.{10,11,53} 203.0.113.10; do
        ip -n outside address add "$address" dev uplink
    done
    ip -n outside link set lo up
    ip -n outside link set uplink up
    ip -n outside route add default via 10.95.0.1
    ip route add default via 10.95.0.2
    mkdir "$TESTBED/site"
    echo hello >"$TESTBED/site/index.html"
    serve dns ip netns exec outside dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
        --host-record={public.test\,203.0.113.10,mirror.test\,10.96.0.10,private.test\,10.96.0.11}
    serve site ip netns exec outside python -m http.server --directory "$TESTBED/site" 80
    serve host-site python -m http.server --directory "$TESTBED/site" --bind 10.95.0.1 80
}

# serve NAME COMMAND...: runs it in the background. Tests find its process id in $TESTBED/pids/NAME.
serve() {
    "${@:2}" &>>"$TESTBED/logs/$1.log" </dev/null &
    echo $! >"$TESTBED/pids/$1"
}

# await NAME COMMAND...: waits until the command succeeds, or else shows that server's log.
await() {
    local deadline=$((SECONDS + 180))
    until "${@:2}" &>"$TESTBED/logs/await.log"; do
        ((SECONDS < deadline)) || { tail -n 20 "$TESTBED"/logs/{"$1",await}.log >&2; fail "$1 did not start"; }
        sleep 0.5
    done
}

# start_docker [DOCKERD_OPTION...]: an engine of the testbed's own, with the base image.
start_docker() {
    echo '{}' >"$TESTBED/dockerd.json"
    serve dockerd dockerd --config-file "$TESTBED/dockerd.json" --data-root "$TESTBED/docker" \
        --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$CGROUP-docker" --host unix:///run/docker.sock "$@"
    await dockerd docker version
    docker load --quiet <"$TESTBED/base.tar" >/dev/null
}

# run_tests PATHS [ARGUMENT...]: the tests in PATHS, or else what the arguments say:
# pytest's arguments, or `--` and any command.
run_tests() {
    if [[ ${2:-} == -- ]]; then
        "${@:3}"
    elif (($# > 1)); then
        pytest -p no:cacheprovider "${@:2}"
    else
        pytest -p no:cacheprovider $1
    fi
}
