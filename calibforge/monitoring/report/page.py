"""Writing the page."""

import base64
import hashlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from pathlib import Path

import anyio
import jinja2
from plotly.offline import get_plotlyjs

from calibforge.errors import UsageError
from calibforge.log.reader import CandidateRow, LogReader
from calibforge.monitoring import words
from calibforge.monitoring.report.charts import draw_charts
from calibforge.monitoring.report.packing import CHUNK, pack, pack_stories
from calibforge.monitoring.summary import Summary, state_phrase, warnings
from calibforge.terminal import printable


def write_report(
    reader: LogReader,
    summary: Summary,
    candidates: Sequence[CandidateRow],
    out: Path,
    advance: Callable[[], None],
) -> None:
    """`out` is replaced only by a whole report. `advance` is called once for each candidate."""
    if out.resolve().name.startswith(reader.folder.log.name):
        raise UsageError(f"{out} would replace a run's log; name an .html file")
    try:
        if out.exists() and not _is_replaceable(out):
            raise UsageError(f"{out} is not a report, so it is left alone; move it, or choose another --out")
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
            partial = Path(scratch, "report.html")
            with partial.open("w", encoding="utf-8") as file:
                file.writelines(_render(reader, summary, candidates, advance))
            partial.replace(out)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from error


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2000)
    return not start or b"<title>CalibForge report" in start


def _render(
    reader: LogReader, summary: Summary, candidates: Sequence[CandidateRow], advance: Callable[[], None]
) -> Iterator[str]:
    def asset(name: str) -> str:
        return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"money": words.money, "printable": printable, "thousands": "{:,}".format}
    scripts = {"plotly": get_plotlyjs(), "report": asset("report.js")}
    gap = summary.solver_gap
    chunks = anyio.run(pack_stories, reader.folder, [row.id for row in candidates], advance)
    return environment.from_string(asset("report.html")).generate(
        summary=summary,
        state=state_phrase(summary),
        written=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        demo_notice=words.DEMO_NOTICE,
        warnings=[warning for warning in warnings(summary) if not gap or warning != gap.headline],
        charts=draw_charts(reader, summary, candidates),
        chunk_size=CHUNK,
        chunks=[chunk.stories for chunk in chunks],
        index=pack([row for chunk in chunks for row in chunk.rows]),
        style=asset("report.css"),
        scripts=scripts,
        script_hashes=[
            base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts.values()
        ],
    )
