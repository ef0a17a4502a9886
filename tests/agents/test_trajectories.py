from calibforge_agents.tools.trajectories import trajectory_tool

LONG = "start " + "filler " * 1000 + "needle " + "filler " * 1000
MESSAGES = [
    {"role": "system", "content": "You solve."},
    {"role": "user", "content": "The task."},
    {"role": "assistant", "content": "Looking."},
    {"role": "tool", "content": "a short listing"},
    {"role": "assistant", "content": "Reading."},
    {"role": "tool", "content": LONG},
]


async def read(**arguments):
    return await trajectory_tool({"a": lambda: MESSAGES}).call({"id": "a", **arguments}, 60)


async def test_long_parts_are_cut_unless_asked_for():
    cut, whole = await read(), await read(whole=True)
    assert "a short listing" in cut and "needle" not in cut
    assert "a short listing" in whole and LONG in whole


async def test_one_step_is_shown_alone_and_uncut():
    assert await read(step=2) == f"## Step 2\nReading.\n<tool>\n{LONG}\n</tool>"
    assert "no such step" in await read(step=3)
