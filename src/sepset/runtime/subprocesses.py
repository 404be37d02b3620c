"""What is needed to start another Python process that can import this one's packages."""

import os
import sys
from pathlib import Path


def can_start_python() -> bool:
    """False in an embedded or frozen interpreter, whose executable is the host program."""
    return Path(sys.executable or "").name.lower().startswith("python")


def make_python_environment() -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
