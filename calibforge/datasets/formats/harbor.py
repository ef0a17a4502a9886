"""A folder of tasks for `harbor run -p`, which passes over the plain files beside them."""

from calibforge.datasets.formats.base import ExportedTask, Format
from calibforge.datasets.selection import Split
from calibforge.datasets.task_folder import calibration_record, domain_of, task_files
from calibforge_sandbox.dockerfile import base_dockerfile
from calibforge_sandbox.files import write_folder


class Harbor(Format):
    has_trajectories = False

    def add(self, task: ExportedTask) -> None:
        state, usd = task.state, round(float(sum(task.usd.values())), 6)
        assert state.current
        files = task_files(self.job.reader, state, {"cost_usd": usd, "cost_usd_by_role": task.usd})
        path = f"{task.split}/{state.id}" if self.job.is_split else state.id
        write_folder(files, self.job.folder / path)
        calibration = calibration_record(state)
        row = {
            "task": state.id,
            "path": path,
            "split": task.split,
            "instruction": files["instruction.md"].text,
            "domain": domain_of(state) or "",
            "tags": state.current.draft.tags,
            "strategy": calibration["strategy"],
            "rounds": calibration["rounds"],
            "solvers": [{"name": name, **tally} for name, tally in calibration["solvers"].items()],
            "cost_usd": usd,
            "sources": [source.url for source in state.current.draft.sources],
            "demo": state.demo,
        }
        self.append_row("tasks.jsonl", row)

    def finish(self, splits: list[Split]) -> None:
        self.write("base.Dockerfile", base_dockerfile().data)
