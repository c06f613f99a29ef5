"""Real processes, for what happens once in each: the import, the build and the exit."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMAND = Path(sys.executable).with_name("fbgemm-xpu-jit")
# The collector takes a quarter of the time that a process needs to import torch.
_COLLECT_RARELY = "import gc; gc.set_threshold(100_000)"
INVERT_WORKS = """
import torch, fbgemm_xpu_jit
assert torch.ops.fbgemm.invert_permute(torch.tensor([1, 2, 0], device="xpu")).tolist() == [2, 0, 1]
"""
WATCH_SIDE_EFFECTS = """
import os, sys, torch, fbgemm_gpu
def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    changes = "subprocess", "fcntl.", "os.mkdir", "os.posix_spawn", "os.utime", "os.chmod"
    if writes or event.startswith(changes):
        print("saw", event, arguments)
sys.dont_write_bytecode = True
sys.addaudithook(watch)
"""


def start(*command, cwd=ROOT, **environment):
    """A variable set to None is removed."""
    merged = {
        key: str(value) for key, value in (os.environ | environment).items() if value is not None
    }
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=cwd, env=merged, stdout=pipe, stderr=pipe, text=True)


def script(path, text):
    """An executable shell script."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{textwrap.dedent(text)}\n")
    path.chmod(0o755)
    return path


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finish(process, status=0):
    """Everything that it printed."""
    output = "".join(process.communicate(timeout=600))
    assert process.returncode == status, output
    return output


def start_python(*parts, interpreter=sys.executable, **options):
    code = "\n".join(map(textwrap.dedent, (_COLLECT_RARELY, *parts)))
    return start(interpreter, "-c", code, **options)


def python(*parts, status=0, **options):
    return finish(start_python(*parts, **options), status)


def command(*arguments, before="", status=0, **options):
    """The command line of the package in `cwd`, after the Python code `before`."""
    return finish(start_command(*arguments, before=before, **options), status)


def start_command(*arguments, before="", **options):
    run = f"""
        import sys, _fbgemm_xpu_jit_launcher
        sys.argv[1:] = {list(arguments)!r}
        sys.exit(_fbgemm_xpu_jit_launcher.main())
        """
    return start_python(before, run, **options)
