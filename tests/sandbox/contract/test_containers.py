import pytest

from calibforge_sandbox.errors import BuildFailed, SandboxError, TaskError
from calibforge_sandbox.verifier.grading import open_attempt
from tests.sandbox.support import built_task, output, say
from tests.tasks import PREBUILT, make_task


async def test_a_sandbox_has_limits_and_nothing_of_the_host(sandboxes, monkeypatch, tmp_path):
    monkeypatch.setenv("HOST_SECRET", "hunter2")
    config = PREBUILT + 'cpus = 0.5\nmemory_mb = 256\nenv = { SEEN = "${HOST_SECRET:-default}" }\n'
    async with sandboxes.open(make_task({"task.toml": config})) as sandbox:
        shell = await sandbox.shell()
        environment = await output(shell, "env; cat /proc/1/environ")
        assert "SEEN=default" in environment and "hunter2" not in environment
        await output(shell, f"! ls -d {tmp_path} && ! ls /tests && ! ls /solution")
        mounts = (await output(shell, "cut -d' ' -f5 /proc/self/mountinfo")).split()
        usual = ("/proc", "/sys", "/dev", "/etc/host", "/etc/resolv.conf", "/run/.containerenv")
        assert [mount for mount in mounts if not mount.startswith(usual)] == ["/"]
        limits = await say(
            shell, "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes cpu.max cpu/*quota_us"
        )
        assert {str(256 << 20), "50000"} <= set(limits.output.split())


async def test_a_failed_build_shows_its_log(sandboxes):
    with pytest.raises(BuildFailed, match="why42"):
        async with sandboxes.open(built_task("RUN echo why$((6 * 7)); exit 7")):
            pass


async def test_a_dockerfile_heredoc_is_refused(sandboxes):
    with pytest.raises(TaskError, match="COPY"):
        async with sandboxes.open(built_task("RUN cat <<EOF > /run.sh", "echo hi", "EOF")):
            pass


async def test_a_removed_container_is_an_error_and_never_a_verdict(sandboxes):
    async with open_attempt(sandboxes, make_task()) as attempt:
        await output(attempt.shell, "true")
        await sandboxes.backend.sweep([])
        with pytest.raises(SandboxError):
            await say(attempt.shell, "true")
        with pytest.raises(SandboxError):
            await attempt.grade()
