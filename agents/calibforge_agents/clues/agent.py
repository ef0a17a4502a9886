import re
from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, Field

from calibforge_agents.errors import UnreadableJudgement
from calibforge_agents.loop import Brief, Journal, run_agent
from calibforge_agents.prompts import render
from calibforge_agents.provider.model import Model
from calibforge_agents.tools.base import answer_tool

_BATCH = 5
_RECENT = 40


class ProposeClues(BaseModel):
    """Hand in the clues."""

    clues: list[str] = Field(min_length=1, description="One line each.")


async def invent_clues(
    model: Model, domain: str, focus: str | None, covered: Sequence[str], journal: Journal
) -> list[str]:
    """New clues in `domain`. The prompt stays the same size however many are `covered`."""
    words = Counter(
        word for clue in covered for word in dict.fromkeys(re.findall(r"[a-z][\w+#-]{3,}", clue.lower()))
    )
    wanted = f"{focus} {domain} with from that after into".lower()
    overused = [word for word, count in words.most_common(40) if count > 2 and word not in wanted]
    recent = [clue[:200] for clue in covered[-_RECENT:]]
    prompt = render(
        "clues/request", count=_BATCH, domain=domain, focus=focus, covered=recent, overused=overused
    )
    brief = Brief(render("clues/system"), prompt, 3, 3600, "Answer by calling `propose_clues`.")
    run = await run_agent(model, brief, [answer_tool("propose_clues", ProposeClues)], journal)
    if run.result is None:
        raise UnreadableJudgement(f"{model.name} proposed no readable clues ({run.ending})")
    return [" ".join(clue.split())[:500] for clue in run.result.clues[: 2 * _BATCH] if clue.strip()]
