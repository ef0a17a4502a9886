"""Dockerfiles and build contexts, prepared for the engine's classic builder."""

import io
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import resources

from dockerfile_parse import DockerfileParser

from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import DIRECTORY, File, Files, folders_of, ignore_rules

BASE_IMAGE = "calibforge-base:1"

_QUOTED_OR_ARITHMETIC = re.compile(r"""(?<!<<)(?<!<<-)('[^']*'|"(?:\\.|[^"\\])*")|\$\(\(.*?\)\)""")
_HEREDOC = re.compile(r"""(?<!<)<<-?\s*["']?[A-Za-z_]""")
_BUILDKIT_FLAG = re.compile(
    r"(?:--\S+\s+)*?(--(?:mount|chmod|link|network|security|parents|exclude|checksum))\b"
)
_FROM = re.compile(r"(?P<flags>(?:--\S+\s+)*)(?P<image>\S+)(?:\s+as\s+(?P<stage>\S+))?", re.IGNORECASE)
_FLAGS = re.compile(r"(?:--\S+\s+)*")
_COPY_FROM = re.compile(r"(?:--\S+\s+)*?--from=(?P<image>\S+)")
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_DOCKER_HUB = re.compile(r"^(docker\.io/)?(library/)?")


@dataclass(frozen=True)
class Instruction:
    keyword: str
    value: str
    lines: range

    @property
    def where(self) -> str:
        return f"Dockerfile line {self.lines.start + 1}"

    @property
    def sources(self) -> list[str]:
        """The paths or patterns that this step takes from the build context."""
        if self.keyword not in ("COPY", "ADD") or _COPY_FROM.match(self.value):
            return []
        arguments = _FLAGS.sub("", self.value, count=1)
        try:
            words = json.loads(arguments) if re.match(r'\[\s*"', arguments) else shlex.split(arguments)
        except ValueError:
            return []
        return [str(word) for word in words[:-1]]


def instructions(dockerfile: File) -> list[Instruction]:
    parser = DockerfileParser(fileobj=io.BytesIO("\n".join(_lines(dockerfile)).encode()))
    return [
        Instruction(item["instruction"], item["value"], range(item["startline"], item["endline"] + 1))
        for item in parser.structure
        if item["instruction"] != "COMMENT"
    ]


def _lines(dockerfile: File) -> list[str]:
    return re.split(r"\r?\n", dockerfile.text)


def check_portable(dockerfile: File) -> None:
    """Refuse what BuildKit and the classic builder read differently, or fetch unfiltered."""
    for step in instructions(dockerfile):
        if step.keyword not in ("RUN", "COPY", "ADD"):
            continue
        where = step.where
        if _HEREDOC.search(_QUOTED_OR_ARITHMETIC.sub("", step.value)):
            raise TaskError(
                f"{where}: a heredoc leaves an empty file under the classic builder. "
                "Put the text in a file beside the Dockerfile and COPY it."
            )
        if flag := _BUILDKIT_FLAG.match(step.value):
            raise TaskError(f"{where}: {step.keyword} {flag[1]} needs BuildKit. Use a plain {step.keyword}.")
        # The engine would fetch it from the host's network, outside the build's firewall.
        if step.keyword == "ADD" and re.search(r"://|\$|git@", re.sub(r"""['"\\]""", "", step.value)):
            raise TaskError(f"{where}: ADD from a URL or variable is not allowed. Use COPY, or RUN curl.")


def rewrite_bases(dockerfile: File, rewrite: Callable[[str], str], after_each: str = "") -> File:
    """Pass each FROM image through `rewrite`, and put `after_each` below it. Stage names stay."""
    lines = _lines(dockerfile)
    stages = {"scratch"}
    for step in instructions(dockerfile):
        if step.keyword == "FROM" and (match := _FROM.match(step.value)):
            image = match["image"] if match["image"].lower() in stages else rewrite(match["image"])
            stages.add((match["stage"] or "scratch").lower())
            line = f"FROM {match['flags']}{image}{step.value[match.end('image') :]}"
            lines[step.lines.start : step.lines.stop] = [""] * len(step.lines)
            lines[step.lines.start] = f"{line}\n{after_each}" if after_each else line
    return File("\n".join(lines).encode())


def base_images(dockerfile: File, *, with_copied: bool = False) -> list[str]:
    """The images that the Dockerfile starts from, with the defaults of its ARGs filled in.

    `with_copied` adds those that `COPY --from` names.
    """
    images: list[str] = []

    def note(image: str) -> str:
        images.append(_with_arguments(image, dockerfile))
        return image

    (_rewrite_images if with_copied else rewrite_bases)(dockerfile, note)
    return images


def _with_arguments(image: str, dockerfile: File) -> str:
    defaults: dict[str, str] = {}

    def expand(text: str) -> str:
        return _VARIABLE.sub(lambda match: defaults.get(match[1] or match[2], match[0]), text)

    for step in instructions(dockerfile):
        if step.keyword != "ARG":
            break
        for name, value in re.findall(r"(\w+)=(\S*)", step.value):
            defaults[name] = expand(value.strip("'\""))
    return expand(image)


def with_mirrors(dockerfile: File, mirrors: Mapping[str, str]) -> File:
    """Map every image that FROM or `COPY --from` names."""

    def rewrite(image: str) -> str:
        name = _with_arguments(image, dockerfile)
        return image if "$" in name else mirrored(name, mirrors)

    return _rewrite_images(dockerfile, rewrite)


def _rewrite_images(dockerfile: File, rewrite: Callable[[str], str]) -> File:
    steps = instructions(dockerfile)
    starts = [_FROM.match(step.value) for step in steps if step.keyword == "FROM"]
    stages = set(map(str, range(len(starts))))
    stages |= {start["stage"].lower() for start in starts if start and start["stage"]}
    lines = _lines(dockerfile)
    for step in steps:
        match = _COPY_FROM.match(step.value)
        if step.keyword == "COPY" and match and (image := match["image"]).lower() not in stages:
            for number in step.lines:
                lines[number] = lines[number].replace(f"--from={image}", f"--from={rewrite(image)}")
    return rewrite_bases(File("\n".join(lines).encode()), rewrite)


def mirrored(image: str, mirrors: Mapping[str, str]) -> str:
    """Apply the mirror table: an exact name, or else the longest prefix that ends in `*`."""
    short = _DOCKER_HUB.sub("", image)
    for name in (image, short, f"{short}:latest", short.removesuffix(":latest")):
        if name in mirrors:
            return mirrors[name]
    # The base image is made locally, so no mirror has it unless the table names it.
    for pattern in sorted(mirrors, key=len, reverse=True) if image != BASE_IMAGE else ():
        for name in (short, image):
            if pattern.endswith("*") and name.startswith(pattern[:-1]):
                return mirrors[pattern].replace("*", name[len(pattern) - 1 :])
    return image


def build_context(folder: Files) -> dict[str, File]:
    """What the builder may see of a folder, after its `.dockerignore`."""
    source = "Dockerfile.dockerignore" if "Dockerfile.dockerignore" in folder else ".dockerignore"
    rules: list[tuple[bool, str]] = []
    for line in map(str.strip, folder.get(source, File(b"")).text.splitlines()):
        if line and not line.startswith("#"):
            # Unlike git's, Docker's patterns are always anchored at the root.
            pattern = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
            rules.append((not line.startswith("!"), f"/{pattern}"))
    # Unlike git too, the last rule that matches decides, even inside an excluded folder.
    last_first = [(excludes, ignore_rules(source, [pattern])) for excludes, pattern in reversed(rules)]

    def ignored(name: str) -> bool:
        return next((excludes for excludes, rule in last_first if rule.match_file(name)), False)

    # The engine reads these two itself, and keeps them from COPY if they are ignored.
    kept = {
        name: file
        for name, file in folder.items()
        if name in ("Dockerfile", ".dockerignore") or not ignored(name)
    }
    emptied = folders_of(folder.keys() - kept.keys()) - folders_of(kept)
    return kept | {name: File(b"", DIRECTORY) for name in emptied if not ignored(name)}


def needs_network(dockerfile: File) -> bool:
    """Whether any step runs code. A base image's ONBUILD steps may, so only our own base is exempt."""
    runs = any(step.keyword == "RUN" for step in instructions(dockerfile))
    return runs or set(base_images(dockerfile)) != {BASE_IMAGE}


def base_dockerfile() -> File:
    """The recipe for BASE_IMAGE. It travels with runs and exports."""
    return File(resources.files(__package__).joinpath("base.Dockerfile").read_bytes())
