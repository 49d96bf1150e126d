"""Print pip constraints that hold each dependency at the lowest version that pyproject.toml allows.

PyTorch alone stays at its tested version: its older releases on PyPI are CUDA builds of several GB.
"""

import re
import tomllib
from pathlib import Path

root = Path(__file__).parents[1]
project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["s3"] + extras["slurm"]:
    floor = re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement)
    if not floor:
        raise SystemExit(f"pyproject.toml gives {requirement} no lowest version.")
    if floor[1] != "torch":
        print(f"{floor[1]}=={floor[2]}")
print(*re.findall(r"^torch==.*", (root / "constraints.txt").read_text(), re.MULTILINE))
