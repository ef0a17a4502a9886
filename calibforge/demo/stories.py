"""Reading `scripted/`: one folder for each clue, and in it one numbered folder for each revision.

A revision is an overlay on the one before. Files under `task/` replace those of the same path, and
steps in `strong.toml` and `weak.toml` replace those of the same name.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from calibforge.log.events import Clue

SCRIPTED = Path(__file__).with_name("scripted")
SOLVERS = ("strong", "weak")
Table = Mapping[str, Any]
Steps = Mapping[str, Table]
"""A model's replies in order, each under a name."""


@dataclass(frozen=True)
class Revision:
    changed: Mapping[str, str] = field(default_factory=dict)
    """The files that the author writes in this turn."""
    files: Mapping[str, str] = field(default_factory=dict)
    author: Steps = field(default_factory=dict)
    solvers: Mapping[str, Steps] = field(default_factory=dict)
    judge: Mapping[str, Table] = field(default_factory=dict)
    """Its `review` of the task, and its finding on each solver."""


@dataclass(frozen=True)
class Story:
    clue: Clue
    revisions: tuple[Revision, ...]


def read_stories() -> list[Story]:
    return [
        Story(Clue(**clue), _read_revisions(SCRIPTED / name))
        for name, clue in _read_table(SCRIPTED / "clues.toml").items()
    ]


def _read_revisions(story: Path) -> tuple[Revision, ...]:
    revisions = [Revision()]
    while (folder := story / str(len(revisions))).is_dir():
        before, changed = revisions[-1], _read_files(folder / "task")
        solvers = {
            name: {**before.solvers.get(name, {}), **_read_table(folder / f"{name}.toml")} for name in SOLVERS
        }
        author, judge = _read_table(folder / "author.toml"), _read_table(folder / "judge.toml")
        revisions.append(Revision(changed, {**before.files, **changed}, author, solvers, judge))
    return tuple(revisions[1:])


def _read_table(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def _read_files(folder: Path) -> dict[str, str]:
    # Installers byte-compile every .py file in a wheel, the tasks' sources included.
    return {
        path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.parent.name != "__pycache__"
    }
