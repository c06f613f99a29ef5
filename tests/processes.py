"""Real processes, for what happens once in each: the import, the build and the exit."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INVERT_WORKS = """
import torch, fbgemm_xpu_jit
assert torch.ops.fbgemm.invert_permute(torch.tensor([1, 2, 0], device="xpu")).tolist() == [2, 0, 1]
"""


def start(*command, cwd=ROOT, **environment):
    """A variable set to None is removed."""
    merged = {
        key: str(value) for key, value in (os.environ | environment).items() if value is not None
    }
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=cwd, env=merged, stdout=pipe, stderr=pipe, text=True)


def finish(process, status=0):
    """Everything that it printed."""
    output = "".join(process.communicate(timeout=600))
    assert process.returncode == status, output
    return output


def start_python(*parts, **options):
    return start(sys.executable, "-c", "\n".join(map(textwrap.dedent, parts)), **options)


def python(*parts, status=0, **options):
    return finish(start_python(*parts, **options), status)
