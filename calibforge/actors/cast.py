"""Which actor takes which job, and how many each does at once."""

from functools import partial

from calibforge.actors import author, judge
from calibforge.actors.solver import roll_out
from calibforge.actors.workshop import Workshop
from calibforge.clues.intake import Intake
from calibforge.log.events import Clue, CluesInvented, RolloutFinished
from calibforge.rounds.jobs import Examine, Job, Review, Solve, Validate, Write
from calibforge.rounds.state import Candidate
from calibforge.runtime.journal import JobJournal
from calibforge.runtime.mailbox import Mailbox
from calibforge.runtime.runner import Command
from calibforge_agents.clues.agent import invent_clues
from calibforge_agents.errors import UnreadableJudgement


class Cast:
    def __init__(self, shop: Workshop) -> None:
        config = shop.config
        self._shop = shop
        self._author = Mailbox(config.limits.open_candidates)
        self._validator = Mailbox(config.sandbox.containers)
        self._judge = Mailbox(config.models[config.judge_name].concurrency)
        self._solver = Mailbox(config.sandbox.containers)

    def command(self, state: Candidate, job: Job, priority: int) -> Command:
        shop, config = self._shop, self._shop.config
        to = partial(Command, job.key, state.id, priority=priority)
        match job:
            case Write():
                return to("author", config.author_name, self._author, partial(author.write, shop, state, job))
            case Validate():
                return to("judge", None, self._validator, partial(judge.validate, shop, state, job))
            case Review():
                return to("judge", config.judge_name, self._judge, partial(judge.review, shop, state, job))
            case Examine():
                return to("judge", config.judge_name, self._judge, partial(judge.examine, shop, state, job))
            case Solve():
                return to(job.role, job.solver.name, self._solver, partial(self._solve, state, job))

    def clue_command(self, domain: str, intake: Intake) -> Command:
        invent = partial(self._invent, domain, intake)
        return Command(f"clues/{domain}", None, "clues", self._shop.config.judge_name, self._judge, invent)

    async def _solve(self, state: Candidate, job: Solve, journal: JobJournal) -> RolloutFinished:
        shop = self._shop
        return await roll_out(
            shop.models[job.solver.name], shop.sandboxes, await shop.task(state.draft), job, journal
        )

    async def _invent(self, domain: str, intake: Intake, journal: JobJournal) -> CluesInvented:
        config = self._shop.config
        model = self._shop.models[config.judge_name]
        texts = await invent_clues(model, domain, config.clues.focus, intake.covered(domain), journal)
        if not (clues := tuple(filter(intake.is_new, (Clue(text=text, domain=domain) for text in texts)))):
            raise UnreadableJudgement(f"{model.name} proposed only clues that have been run")
        return CluesInvented(clues=clues, **journal.ids)
