"""Stories and transcripts as coloured lines. Text is never parsed as markup, and controls show as escapes."""

from collections.abc import Iterable, Iterator

from rich import get_console
from rich.cells import cell_len
from rich.text import Text

from calibforge.monitoring import words
from calibforge.monitoring.story import Chapter, Rollout, Story
from calibforge.monitoring.transcript import passages
from calibforge.terminal import printable
from calibforge_agents.records import ChatMessage

OUTCOME_STYLES = {
    **dict.fromkeys(["pass", "on_target", "retained"], "green"),
    **dict.fromkeys(["fail", "too_hard", "discarded"], "red"),
    **dict.fromkeys(["fault", "too_easy"], "yellow"),
    "inverted": "magenta",
}
_LONG_LINE = 1000
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "…": "dim"}
_PASSAGE_STYLES = {
    "prompt": "dim",
    "thought": "dim italic",
    "speech": "italic",
    "call": "bold cyan",
    "output": "",
}


def _wrapped(lines: Iterable[str], width: int) -> Iterator[str]:
    for line in lines:
        if cell_len(line) <= width:
            yield line
        else:
            yield from (part.plain.rstrip() for part in Text(line).wrap(get_console(), width))


def _block(text: str, width: int, indent: int = 0, style: str = "", label: str = "") -> Iterator[Text]:
    """Wrapped prose. Every line is indented, so that none can pose as a heading of ours."""
    for line in _wrapped(printable(text).expandtabs(4).splitlines(), max(20, width - indent)):
        yield Text.assemble((label.ljust(indent), "dim"), (line, style))
        label = ""


def story_lines(story: Story, width: int) -> Iterator[Text]:
    status_style = f"bold {OUTCOME_STYLES.get(story.status, '')}"
    yield Text.assemble((printable(story.id), "bold"), "  ", (story.status, status_style))
    if story.demo:
        yield Text.styled(words.DEMO_NOTICE, "yellow")
    sources = [f"{source['title']} <{source['url']}>".strip() for source in story.sources]
    for label, text in [
        ("Clue", story.clue),
        ("Domain", story.domain or ""),
        ("Tags", ", ".join(story.tags)),
        ("Cost", words.money(story.usd)),
        ("Sources", "\n".join(sources)),
    ]:
        yield from _block(text, width, 9, label=label)
    for chapter in story.revisions:
        yield Text()
        yield from _chapter_lines(chapter, width)
    if story.why:
        yield Text()
        yield from _block(story.why, width, 9, status_style, "Result")


def _chapter_lines(chapter: Chapter, width: int) -> Iterator[Text]:
    yield Text.styled(f"Revision {chapter.revision}", "bold underline")
    yield from _block(chapter.note, width, 2, "italic")
    for change in chapter.changes:
        yield from _block(f"{change.path} ({change.status}, {change.summary})", width, 2, "bold")
        for line in printable(change.diff).splitlines():
            yield Text.assemble("    ", (line, _DIFF_STYLES.get(line[:1], "")))
    for problem in [*chapter.problems, *chapter.incidents]:
        yield from _block(problem, width, 4, "yellow", "  !")
    for rollout in chapter.rollouts:
        yield from _rollout_lines(rollout, width)
    if chapter.outcome:
        result = f"Round {chapter.round}: {words.spaced(chapter.outcome)} ({chapter.scores})"
        yield from _block(result, width, 2, f"bold {OUTCOME_STYLES.get(chapter.outcome, '')}")
    if chapter.sent_back:
        yield from _block(f"Back to the author: {chapter.sent_back}", width, 2)


def _rollout_lines(rollout: Rollout, width: int) -> Iterator[Text]:
    who = printable(f"  {rollout.role} {rollout.model} #{rollout.sample} ")
    result = (rollout.result, OUTCOME_STYLES[rollout.outcome])
    yield Text.assemble(who, result, (f"  attempt {rollout.attempt}", "dim"))
    for label, text in [
        ("failed", ", ".join(rollout.failed_tests)),
        ("cheats", "\n".join(rollout.cheats)),
        ("it said", rollout.self_assessment),
        ("diagnosis" if rollout.sound else "unsound", rollout.diagnosis),
    ]:
        yield from _block(text, width, 15, label=f"    {label}")


def message_lines(
    message: ChatMessage, width: int | None = None, max_lines: int | None = None
) -> Iterator[Text]:
    """A passage of more than `max_lines` keeps both of its ends, and its long lines are cut."""
    for passage in passages(message):
        lines = printable(passage.text).expandtabs(4).rstrip().splitlines()
        if max_lines and len(lines) > max_lines + 1:
            half = max_lines // 2
            lines[half:-half] = [f"… {len(lines) - 2 * half:,} more lines"]
        if max_lines:
            lines = [line if len(line) <= _LONG_LINE else f"{line[:_LONG_LINE]}…" for line in lines]
        gutter = "│ " if passage.kind in ("output", "prompt") else ""
        for line in _wrapped(lines, max(20, width - len(gutter))) if width else lines:
            yield Text.assemble((gutter, "dim"), (line, _PASSAGE_STYLES[passage.kind]))
