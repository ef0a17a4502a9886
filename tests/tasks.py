"""Small tasks for tests."""

from textwrap import dedent

from calibforge_sandbox.dockerfile import BASE_IMAGE
from calibforge_sandbox.files import EXECUTABLE, PLAIN, File, write_folder
from calibforge_sandbox.task import Task
from calibforge_sandbox.verifier.harness import own_harness

PREBUILT = f'[environment]\ndocker_image = "{BASE_IMAGE}"\nnetwork_mode = "no-network"\n'
BUILT = '[environment]\nnetwork_mode = "no-network"\n'
SOLVE = "echo 42 > /app/answer"
ANSWER_TEST = """
    from pathlib import Path

    def test_answer():
        assert Path("/app/answer").read_text().strip() == "42"
"""
HARBOR_STYLE_TEST_SH = """\
    #!/bin/bash
    if python3 -m pytest /tests/test_outputs.py -rA; then
        echo 1 > /logs/verifier/reward.txt
    else
        echo 0 > /logs/verifier/reward.txt
    fi
"""


def make_task(changes=None, name="answer"):
    """A task that wants 42 in /app/answer. `changes` maps paths to text, bytes, or None to leave one out."""
    changes = changes or {}
    texts = {
        "task.toml": BUILT if "environment/Dockerfile" in changes else PREBUILT,
        "instruction.md": "Write the product of six and seven to /app/answer.\n",
        "tests/test_outputs.py": ANSWER_TEST,
        "solution/solve.sh": f"#!/bin/bash\n{SOLVE}\n",
    }
    files = (
        {} if "tests/test.sh" in changes else {f"tests/{path}": file for path, file in own_harness().items()}
    )
    for path, content in (texts | changes).items():
        if content is not None:
            data = content if isinstance(content, bytes) else dedent(content).encode()
            files[path] = File(data, EXECUTABLE if path.endswith(".sh") else PLAIN)
    return Task(name, files)


def save_task(folder, changes=None):
    write_folder(make_task(changes).files, folder)
    return folder
