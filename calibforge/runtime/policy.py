"""The part of the config that a candidate is calibrated under."""

from calibforge.config import Config
from calibforge.log.events import Policy, Solver
from calibforge_agents.prompts import prompt_hashes


def solver_for(config: Config, name: str) -> Solver:
    model = config.models[name]
    max_steps = model.max_steps or config.solver.max_steps
    return Solver(
        name=name, request=model.behaviour, max_steps=max_steps, timeout_sec=config.solver.timeout_sec
    )


def policy_for(config: Config) -> Policy:
    table, distillation = config.calibration, config.distillation
    teacher = None
    if (name := config.teacher_name) and distillation.attempts:
        teacher = solver_for(config, name).model_copy(
            update=distillation.model_dump(include={"max_steps", "timeout_sec"})
        )
    return Policy(
        strategy=table.strategy,
        solvers=tuple(solver_for(config, name) for name in config.solver_names()),
        confirm=table.confirm,
        review=config.validation.review,
        max_rounds=table.max_rounds,
        max_repairs=table.max_repairs,
        max_faults=table.max_faults,
        teacher=teacher,
        teacher_attempts=distillation.attempts,
        prompts=prompt_hashes(),
    )
