"""Dockerfiles and build contexts, prepared for the engine's classic builder."""

import io
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import resources

import pathspec
from dockerfile_parse import DockerfileParser

from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import File, Files

BASE_IMAGE = "calibforge-base:1"

_QUOTED_OR_ARITHMETIC = re.compile(r"""(?<!<<)(?<!<<-)('[^']*'|"(?:\\.|[^"\\])*")|\$\(\(.*?\)\)""")
_HEREDOC = re.compile(r"""(?<!<)<<-?\s*["']?[A-Za-z_]""")
_BUILDKIT_FLAG = re.compile(
    r"(?:--\S+\s+)*?(--(?:mount|chmod|link|network|security|parents|exclude|checksum))\b"
)
_FROM = re.compile(r"(?P<flags>(?:--\S+\s+)*)(?P<image>\S+)(?:\s+as\s+(?P<stage>\S+))?", re.IGNORECASE)


@dataclass(frozen=True)
class Instruction:
    keyword: str
    value: str
    lines: range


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
        where = f"Dockerfile line {step.lines.start + 1}"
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


def base_images(dockerfile: File) -> list[str]:
    """The images that the Dockerfile starts from."""
    images: list[str] = []

    def note(image: str) -> str:
        images.append(image)
        return image

    rewrite_bases(dockerfile, note)
    return images


def mirrored(image: str, mirrors: Mapping[str, str]) -> str:
    """Apply the mirror table: an exact name, or else the longest prefix that ends in `*`."""
    if image in mirrors:
        return mirrors[image]
    for pattern in sorted(mirrors, key=len, reverse=True):
        if pattern.endswith("*") and image.startswith(pattern[:-1]):
            return mirrors[pattern].replace("*", image[len(pattern) - 1 :])
    return image


def build_context(folder: Files) -> dict[str, File]:
    """What the builder may see of a folder, after its `.dockerignore`."""
    rules = []
    for line in map(str.strip, folder.get(".dockerignore", File(b"")).text.splitlines()):
        if line and not line.startswith("#"):
            # Unlike git's, Docker's patterns are always anchored at the root.
            pattern = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
            rules.append(f"{'!' * line.startswith('!')}/{pattern}")
    ignored = pathspec.PathSpec.from_lines("gitignore", rules)
    return {
        name: file for name, file in folder.items() if name == "Dockerfile" or not ignored.match_file(name)
    }


def needs_network(dockerfile: File) -> bool:
    """Whether any step runs code. A base image's ONBUILD steps may, so only our own base is exempt."""
    runs = any(step.keyword == "RUN" for step in instructions(dockerfile))
    return runs or set(base_images(dockerfile)) != {BASE_IMAGE}


def base_dockerfile() -> File:
    """The recipe for BASE_IMAGE. It travels with runs and exports."""
    return File(resources.files(__package__).joinpath("base.Dockerfile").read_bytes())
