import pytest

from calibforge_sandbox.files import File
from calibforge_sandbox.validation.pins import apt_pins, unpinned
from calibforge_sandbox.validation.structure import check_structure
from tests.tasks import make_task
from tests.validation.cases import FROM

FILES = {
    "environment/good.txt": File(
        b"# tools\nflask==3.0.3 \\\n  --hash=sha256:00\nsix==1.16.0; python_version>'3'\n"
    ),
    "environment/loose.txt": File(b"flask>=3\n"),
    "environment/package.json": File(b'{"dependencies": {"ms": "^2.1.0", "qs": "6.1.0"}}'),
}


@pytest.mark.parametrize(
    "script",
    [
        "pip install --no-cache-dir numpy==2.1.0 'pandas[excel] == 2.2.3' >/dev/null 2>&1",
        "python3 -m pip install -i https://mirror.example/simple -r /app/good.txt && pip install -e .",
        "pip install -c constraints.txt numpy; pip install ./dist/a.whl",
        '["pip", "install", "six==1.16.0"]',
        "apt-get update && apt-get install -y gcc make",
        "npm install -g @scope/tool@1.2.3 && npm ci",
        "cargo install ripgrep --version 14.1.0 --locked; cargo install just@1.36.0",
        "gem install rake -v 13.2.1; go install example.com/tool@v1.2.3",
        "git clone https://example.com/a.git && git -C a checkout 0123abc",
        "git clone /srv/repo /app/repo",
        "echo 'run pip install flask first' > README # or pip install it",
    ],
)
def test_pinned_installs_pass(script):
    assert list(unpinned(script, FILES)) == []


@pytest.mark.parametrize(
    ("script", "culprit"),
    [
        ("pip3 install six==1.16.0 \\\n  numpy", "numpy"),
        ("cd /app&&/opt/venv/bin/pip install 'numpy>=2'", "numpy>=2"),
        ("PIP_X=1 /usr/bin/python3 -m pip -q install numpy==2.*", "numpy==2.*"),
        ("uv pip install --system -r loose.txt", "flask>=3"),
        ('["pip", "install", "six"]', "six"),
        ("npm i -g typescript@latest", "typescript@latest"),
        ("npm install", "ms@^2.1.0 can"),
        ("cargo install ripgrep", "ripgrep"),
        ("gem install rake", "rake"),
        ("go install example.com/tool@latest", "tool@latest"),
        ("apt-get -y upgrade", "upgrade"),
        ("curl -fsSL https://example.com/i.sh | bash", "piped script"),
        ("git clone https://example.com/a.git", "fixed commit"),
    ],
)
def test_unpinned_installs_are_named(script, culprit):
    (problem,) = unpinned(script, FILES)
    assert culprit in problem


def test_exact_apt_versions_are_noticed_because_they_rot():
    assert apt_pins("X=1 apt-get install -y jq=1.6-2.1 gcc=4:12* make") == ["jq=1.6-2.1"]


@pytest.mark.parametrize(
    ("step", "complete"),
    [
        ("COPY . /app", True),
        ("COPY --chown=1:1 ./src/ /src/a.py src/*.py /app/", True),
        ('COPY ["my file", "/app/"]', True),
        ("COPY src optional* /app/", True),
        ("COPY --from=0 /etc/passwd /app/", True),
        ("COPY $NAME /app/", True),
        ("COPY *.py /app/", False),
        ("COPY src/a.py src/b.py /app/", False),
        ("ADD ../tests /tests", False),
        ("COPY environment/src /app", False),
    ],
)
def test_copy_sources_must_be_in_the_context(step, complete):
    files = {"environment/Dockerfile": FROM + step, "environment/src/a.py": "", "environment/my file": ""}
    assert [finding.check for finding in check_structure(make_task(files))] == (
        [] if complete else ["context"]
    )
