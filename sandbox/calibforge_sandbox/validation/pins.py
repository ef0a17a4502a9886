"""Installs in a build script that would fetch something else next year."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from calibforge_sandbox.files import Files
from calibforge_sandbox.validation.findings import listed


@dataclass(frozen=True)
class _Installer:
    command: str
    pinned: str
    example: str
    options_with_values: str = ""


_LOCAL = r"^[./~$]|\.(whl|tar\.gz|tgz|zip|gem)$"
_PIP = _Installer(
    r"(pip[\d.]*|pipx|uv tool)( -\S+)* install|uv add",
    r"===?\s*(?!\S*\*)[\w$]|git\+.*@(v?\d|[0-9a-f]{7})",
    "name==1.2.3",
    "-r --requirement -e --editable -i --index-url --extra-index-url -f --find-links -t --target --prefix "
    "--root --python -p --only-binary --no-binary --trusted-host --cert --timeout --retries --cache-dir "
    "--progress-bar --root-user-action --upgrade-strategy --platform --python-version --default-timeout",
)
_NPM = _Installer(
    r"(npm|pnpm)( -\S+)* (install|i|add)|yarn( global)? add",
    r".@(v?\d+\.\d+\.\d+|\$)",
    "name@1.2.3",
    "--prefix --registry --cache --omit --loglevel",
)
_INSTALLERS = (
    _PIP,
    _NPM,
    _Installer(
        "cargo install", r"@=?(\d+\.\d+\.\d+|\$)", "name@1.2.3 --locked", "--root --features -j --bin"
    ),
    _Installer("gem install", r":[\d$]", "name:1.2.3", "--source -i --install-dir -n --bindir"),
    _Installer("go (install|get)", r"@(v\d+\.\d+\.\d+|[0-9a-f]{7}|\$)", "module@v1.2.3", "-tags -ldflags"),
    _Installer(
        "(conda|mamba|micromamba) (install|create)", r"[^<>]=[\d$]", "name=1.2.3", "-c --channel -n --name -p"
    ),
)
# With one of these, the version is fixed somewhere other than after the package's name.
_PINNING_OPTION = re.compile(
    r"^(gem|cargo) .* (-v|--vers(ion)?|--rev|--tag|--path)\b|\bpip.* (-c|--constraint|--no-index)\b"
)
_NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")
_WRAPPERS = re.compile(r"(?:(?:\w+=\S*|sudo|env|then|do|else|uv(?= pip)|\S*python[\d.]* -m) )*(?:\S*/)?")
_MOVING = {
    r"\bapt(-get)?( -\S+)* (dist-|full-)?upgrade\b": "an apt upgrade differs each time. Remove it.",
    r"\b(curl|wget)\b[^|;&\n]*\|\s*(sudo +)?(ba)?sh\b": "a piped script can change. Install a fixed version.",
    r"https?://\S*/(latest|master|main|HEAD)\b": "the download follows a moving name. Name a fixed version.",
    r"\A(?![\s\S]*(checkout|reset --hard|switch --detach))[\s\S]*?"
    r"\bgit clone\b(?![^;&\n]*(--branch|-b)[ =]v?\d)[^;&\n]*(https?|git)://": (
        "the clone follows a branch. Check out a fixed commit."
    ),
}


def unpinned(script: str, files: Files) -> Iterator[str]:
    """Say what to mend. `files` are searched for requirement and lock files."""
    commands = _commands(script)
    for command in commands:
        for installer in _INSTALLERS:
            if loose := _loose_packages(installer, command, files):
                yield f"{listed(loose)} can change between builds. Pin it, as in {installer.example}."
    bare = re.sub(r"(?m)^\s*#.*", "", script.replace("\\\n", " "))
    yield from (problem for pattern, problem in _MOVING.items() if re.search(pattern, bare))


def apt_pins(script: str) -> list[str]:
    installs = [
        words for words in _commands(script) if {"apt", "apt-get"} & set(words) and "install" in words
    ]
    return [word for words in installs for word in words if re.fullmatch(r"[a-z][a-z\d.+-]+=\d[^*]*", word)]


def _commands(script: str) -> list[list[str]]:
    commands: list[list[str]] = []
    for line in script.replace("\\\n", " ").splitlines():
        is_exec_form = re.match(r'\[\s*"', line)
        line = re.sub(r'^\[|(?<="),|\]$', " ", line) if is_exec_form else line
        lexer = shlex.shlex(
            re.sub(r"(?<!\S)([\d&]?>>?|<)\s*&?\S+", "", line), posix=True, punctuation_chars=";&|()"
        )
        lexer.whitespace_split = True
        commands.append([])
        try:
            for word in lexer:
                if word.strip(";&|()"):
                    commands[-1].append(word)
                else:
                    commands.append([])
        except ValueError:
            continue  # A quote that spans lines, as in a heredoc of prose.
    return commands


def _loose_packages(installer: _Installer, command: list[str], files: Files) -> list[str]:
    line = " ".join(word.replace(" ", "") for word in command)
    call = re.match(rf"{_WRAPPERS.pattern}(?P<tool>{installer.command})(?= |$)", line)
    if not call or _PINNING_OPTION.search(line[call.start("tool") :]):
        return []
    words = line[call.end() :].split()
    packages: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if installer is _PIP and before in ("-r", "--requirement"):
            packages += _requirements(word, files)
        elif not word.startswith("-") and before not in installer.options_with_values.split():
            packages.append(word)
    if installer is _NPM and not packages and not any(name.endswith(_NPM_LOCKS) for name in files):
        packages = _ranges_in_manifests(files)
    return [name for name in packages if not re.search(f"{installer.pinned}|{_LOCAL}", name)]


def _requirements(path: str, files: Files) -> list[str]:
    name = f"/{path.rpartition('/')[2]}"
    lines = [line for found, file in files.items() if found.endswith(name) for line in file.text.splitlines()]
    return [
        text for line in lines if (text := re.split("[#;]", line)[0].strip()) and not text.startswith("-")
    ]


def _ranges_in_manifests(files: Files) -> list[str]:
    manifests = "".join(file.text for name, file in files.items() if name.endswith("/package.json"))
    tables = "".join(re.findall(r'"(?:d|devD)ependencies"\s*:\s*\{(.*?)\}', manifests, re.DOTALL))
    return [f"{name}@{version}" for name, version in re.findall(r'"(.+?)"\s*:\s*"(?!file:)(.*?)"', tables)]
