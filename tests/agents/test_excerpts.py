import inspect
import textwrap

from calibforge_agents.excerpts import excerpts
from calibforge_sandbox.files import File

CODE = inspect.getsource(textwrap)
RECORDS = "".join(f"host-{n}.example. 300 IN A 10.20.{n // 250}.{n % 250}\n" for n in range(700))


def excerpts_of(texts, **options):
    return excerpts({path: File(text.encode()) for path, text in texts.items()}, **options)


def test_code_is_whole_and_records_are_sampled_whatever_their_names():
    shown = excerpts_of({"environment/tool": CODE, "environment/zone.db": RECORDS}).shown

    assert shown["environment/tool"] == CODE
    assert shown["environment/zone.db"].startswith("host-0.") and len(shown["environment/zone.db"]) < 2500


def test_tests_come_first_when_room_runs_out_and_withheld_files_are_only_listed():
    sources = {f"environment/{n}.py": f"{CODE}# {n}" for n in range(6)}
    files = sources | {"tests/test_outputs.py": f"{CODE}# the longest", "solution/solve.sh": "secret"}

    result = excerpts_of(files, withheld=lambda path: path.startswith("solution/"))

    assert "tests/test_outputs.py" in result.shown and "environment/5.py" not in result.shown
    assert "solution/solve.sh (6 bytes)" in result.left_out and "solution/solve.sh" not in result.shown
