from functools import partial

from calibforge.actors.feedback import assignment_for
from calibforge.actors.workshop import Workshop
from calibforge.log import events as ev
from calibforge.log.bus import Bus
from calibforge.rounds.jobs import Write
from calibforge.rounds.state import Candidate
from calibforge.runtime.journal import JobJournal
from calibforge_agents.author.agent import write_task
from calibforge_agents.author.assembly import fingerprint, labels
from calibforge_agents.author.workbench import GiveUp, Submission
from calibforge_agents.tools.web import Research
from calibforge_sandbox.task import Task
from calibforge_sandbox.validation.findings import Validation


async def write(
    shop: Workshop, state: Candidate, job: Write, journal: JobJournal
) -> ev.Drafted | ev.AuthorStopped:
    config = shop.config
    before = state.current.draft if state.current else None
    files = (await shop.task(before)).files if before else {}
    research = Research(config.search, config.sandbox.allow_hosts)
    outcome = await write_task(
        shop.models[config.author_name],
        shop.sandboxes,
        assignment_for(state, files, shop.reader, config.solver.timeout_sec),
        journal,
        settings=config.author,
        research=research,
        validate=partial(_check, shop, state),
    )
    if not isinstance(outcome, Submission):
        gave_up = isinstance(outcome, GiveUp)
        return ev.AuthorStopped(
            candidate=state.id, gave_up=gave_up, reason=outcome.reason[:2000], **journal.ids
        )
    await shop.sandboxes.images.release(state.id, keep=outcome.task)
    sources = {source.url: source for source in [*(before.sources if before else ()), *research.sources]}
    draft = drafted(shop.bus, state.id, state.clue, job.revision, outcome.task)
    return draft.model_copy(update={"sources": tuple(sources.values()), "note": outcome.note, **journal.ids})


def drafted(bus: Bus, candidate: str, clue: ev.Clue, revision: int, task: Task) -> ev.Drafted:
    """Store a task's files, and describe it."""
    given = labels(task)
    return ev.Drafted(
        candidate=candidate,
        job=f"{candidate}/r{revision}/import",
        revision=revision,
        files=bus.keep_folder(task.files),
        fingerprint=fingerprint(task),
        domain=clue.domain or given.domain,
        tags=given.tags,
    )


async def _check(shop: Workshop, state: Candidate, task: Task) -> Validation:
    if findings := await shop.novelty.check(state.id, task):
        return Validation(findings=tuple(findings))
    return await shop.validate(state, task)
