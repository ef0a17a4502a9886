from calibforge.actors.workshop import Workshop
from calibforge.log import events as ev
from calibforge.rounds.jobs import Examine, Review, Validate
from calibforge.rounds.state import Candidate
from calibforge.runtime.journal import JobJournal
from calibforge_agents.judge.agent import EarlierReview, examine_attempt, review_specification
from calibforge_sandbox.validation.findings import Validation


async def validate(shop: Workshop, state: Candidate, job: Validate, journal: JobJournal) -> ev.Validated:
    task = await shop.task(state.draft)
    validation = Validation(findings=tuple(await shop.novelty.admit(state.id, task)))
    if validation.valid:
        validation = await shop.validate(state, task)
    if not validation.valid:
        shop.novelty.withdraw(state.id)
    return ev.Validated(candidate=state.id, revision=job.revision, validation=validation, **journal.ids)


async def review(shop: Workshop, state: Candidate, job: Review, journal: JobJournal) -> ev.Reviewed:
    last = next((past.reviewed for past in reversed(state.past) if past.reviewed), None)
    answer = await review_specification(
        shop.models[shop.config.judge_name],
        await shop.task(state.draft),
        EarlierReview(shop.reader.files(last[0]), last[1]) if last else None,
        journal,
    )
    problems = tuple(problem for problem in answer.problems if problem.strip())
    return ev.Reviewed(candidate=state.id, revision=job.revision, problems=problems, **journal.ids)


async def examine(shop: Workshop, state: Candidate, job: Examine, journal: JobJournal) -> ev.Examined:
    rollout = job.rollout
    answer = await examine_attempt(
        shop.models[shop.config.judge_name],
        await shop.task(state.draft),
        shop.reader.transcript(state.id, rollout.attempt),
        rollout.verdict,
        rollout.ending,
        journal,
    )
    return ev.Examined(
        candidate=state.id,
        revision=job.revision,
        rollout=rollout.attempt,
        diagnosis=f"{answer.cause.replace('_', ' ').capitalize()}: {answer.diagnosis}",
        sound=answer.sound,
        **journal.ids,
    )
