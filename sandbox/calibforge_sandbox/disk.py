import shutil
from pathlib import Path

from calibforge_sandbox.errors import EngineUnavailable


def require_free_space(folder: Path, min_free_gb: float) -> None:
    if (free_gb := shutil.disk_usage(folder).free / 1e9) < min_free_gb:
        raise EngineUnavailable(
            f"the disk holding {folder} is nearly full: {free_gb:.1f} GB free, "
            f"below sandbox.min_free_gb = {min_free_gb:g}"
        )
