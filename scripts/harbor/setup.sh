# Sourced from the project's root. Installs Harbor into .venv-harbor, and sets `bin` (our programs),
# `work` (a temporary folder) and `with_harbor` (runs a command in Harbor's surroundings).
# Python 3.12 and Compose come from conda-forge if missing, which needs micromamba.
fail() { echo "$(basename "$0"): $*" >&2 && exit 1; }
docker version >/dev/null || fail "needs the docker command and a running engine"
bin=$(scripts/venv)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# usage: from_conda_forge PACKAGE PROGRAM. Prints the program's path.
from_conda_forge() {
    local prefix=$PWD/.venv-harbor-tools/$2
    if [[ ! -x $prefix/bin/$2 ]]; then
        type -P micromamba >/dev/null || fail "needs $2, or micromamba to install it from conda-forge"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1" >&2 ||
            fail "needs $2, and could not install it from conda-forge"
    fi
    echo "$prefix/bin/$2"
}

if [[ ! -x .venv-harbor/bin/python ]]; then
    python=$("$bin/uv" python find --system '>=3.12' 2>/dev/null || from_conda_forge python=3.12 python3.12)
    "$bin/uv" venv --quiet --clear --python "$python" .venv-harbor
fi
"$bin/uv" pip install --quiet --python .venv-harbor/bin/python harbor==0.26.0

# Harbor gets a home and a Docker config of its own, with the user's engine and Compose.
mkdir -p "$work/home/.docker/cli-plugins"
compose=$(docker info --format '{{range .ClientInfo.Plugins}}{{if eq .Name "compose"}}{{.Path}}{{end}}{{end}}')
[[ -n $compose ]] || compose=$(from_conda_forge docker-compose docker-compose)
ln -s "$compose" "$work/home/.docker/cli-plugins/docker-compose"
engine=$(docker context inspect --format '{{.Endpoints.docker.Host}}')

with_harbor() {
    # The classic builder needs no Buildx, and leaves no build cache once Harbor has removed its images.
    env -u DOCKER_CONTEXT -u DOCKER_CONFIG -u XDG_CACHE_HOME HOME="$work/home" DOCKER_HOST="$engine" \
        DOCKER_BUILDKIT=0 HARBOR_TELEMETRY=0 LITELLM_LOCAL_MODEL_COST_MAP=True "$@"
}
