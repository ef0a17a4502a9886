"""From what a user types to a candidate's id."""

from calibforge.errors import UsageError
from calibforge.log.reader import LogReader
from calibforge.terminal import printable

_SHOWN = 5


def find_candidate(reader: LogReader, typed: str) -> str:
    """Takes an id, a task's folder, or a start or other part that only one id has. Raises UsageError."""
    name = printable(typed).strip().rstrip("/").rpartition("/")[2]
    if not name:
        raise UsageError("the candidate's id is empty")
    matches = _starting_with(reader, name)
    if name in matches:
        return name
    if not matches:
        sql = "SELECT id FROM candidates WHERE instr(id, lower(?)) ORDER BY id LIMIT ?"
        matches = [found for (found,) in reader.query(sql, [name, _SHOWN + 1])]
    if not matches:
        raise UsageError(f"no candidate in {reader.folder.path} matches {name!r}")
    if len(matches) > 1:
        more = ", and more" if len(matches) > _SHOWN else ""
        raise UsageError(f"{name!r} matches several candidates: {', '.join(matches[:_SHOWN])}{more}")
    return matches[0]


def _starting_with(reader: LogReader, prefix: str) -> list[str]:
    """Hops along the events' index, which also knows waiting clues and an evaluation's tasks."""
    matches: list[str] = []
    start = prefix
    while len(matches) <= _SHOWN:
        found = reader.query("SELECT min(candidate) FROM events WHERE candidate >= ?", [start])[0][0]
        if not found or not found.startswith(prefix):
            break
        matches.append(found)
        start = f"{found}\x01"
    return matches
