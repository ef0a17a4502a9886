import pytest

from calibforge_sandbox.dockerfile import (
    BASE_IMAGE,
    base_images,
    build_context,
    check_portable,
    instructions,
    mirrored,
    with_mirrors,
)
from calibforge_sandbox.errors import TaskError
from calibforge_sandbox.files import File


def dockerfile(*lines):
    return File("\n".join(lines).encode())


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("RUN cat <<EOF > /run.sh\nls\nEOF", "heredoc"),
        ("run true && \\\n cat > /a <<-'END'\nEND", "heredoc"),
        ('COPY <<"EOF" /a\nEOF', "heredoc"),
        ("RUN --mount=type=cache,target=/a true", "--mount"),
        ("COPY --chown=1 --chmod=755 a /a", "--chmod"),
        ("ADD https://example.com/a /a", "URL"),
    ],
)
def test_steps_that_builders_read_differently_are_refused(step, cause):
    with pytest.raises(TaskError, match=f"line 2: .*{cause}"):
        check_portable(dockerfile("FROM a", step))


@pytest.mark.parametrize(
    "step", ["RUN echo $((1 << n))", "RUN echo 'cout << x'", 'RUN bash -c "cat <<< a"', "# RUN cat <<EOF"]
)
def test_lookalikes_of_a_heredoc_do_not_hide_the_next_step(step):
    with pytest.raises(TaskError, match="line 3"):
        check_portable(dockerfile("FROM a", step, "RUN cat <<EOF"))


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("python:3.13", "lab/exact"),
        ("docker.io/library/python:3.13", "lab/exact"),
        ("python:3.12", "lab/python:3.12"),
        ("ubuntu", "lab/ubuntu"),
        ("node:22", "lab/hub/node:22"),
        (BASE_IMAGE, BASE_IMAGE),
    ],
)
def test_the_most_specific_mirror_wins(image, expected):
    mirrors = {
        "*": "lab/hub/*",
        "python:*": "lab/python:*",
        "python:3.13": "lab/exact",
        "ubuntu:latest": "lab/ubuntu",
    }
    assert mirrored(image, mirrors) == expected


def test_mirrors_reach_every_image_and_no_stage():
    original = dockerfile(
        "\ufeffARG TAG=22\r",
        "FROM --platform=linux/amd64 node:${TAG} AS Build\r",
        "from build",
        "COPY --from=build /a /a",
        "COPY --from=0 /a /a",
        "COPY --from=tools/uv:1 \\\n /uv /bin/",
    )
    assert base_images(original) == ["node:22"]
    assert [
        " ".join(step.value.split()) for step in instructions(with_mirrors(original, {"*": "lab/*"}))
    ] == [
        "TAG=22",
        "--platform=linux/amd64 lab/node:22 AS Build",
        "build",
        "--from=build /a /a",
        "--from=0 /a /a",
        "--from=lab/tools/uv:1 /uv /bin/",
    ]


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ("*.log", "data/b.log data/keep"),
        ("**/*.log", "data/keep"),
        ("# note\r\n./data/\r\n", "a.log"),
        ("data\n!data/keep", "a.log data/keep"),
        ("!data/keep\ndata", "a.log"),
        ("data/*", "a.log data"),
        ("*\n!data", "data/b.log data/keep"),
    ],
)
def test_dockerignore_follows_dockers_rules(rules, kept):
    folder = dict.fromkeys(["Dockerfile", "a.log", "data/b.log", "data/keep"], File(b""))
    context = build_context(folder | {".dockerignore": File(rules.encode())})
    assert set(context) == {"Dockerfile", ".dockerignore", *kept.split()}
