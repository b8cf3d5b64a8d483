"""Run rlmem from this checkout, in an environment of its own (.venv), which is made on first use.

python run.py demo    any rlmem command
python run.py test    the tests; further arguments go to pytest, and -m whole_example runs the long examples
"""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extra: str, *options: str) -> None:
    """Install the package, unless it was installed from this very pyproject.toml."""
    stamp = ENVIRONMENT / f"installed{extra}.toml"
    project = (ROOT / "pyproject.toml").read_bytes()
    if stamp.is_file() and stamp.read_bytes() == project:
        return
    print(f"Installing rlmem into {ENVIRONMENT} ...", flush=True)
    if not stamp.parent.joinpath("installed.toml").is_file():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--prefer-binary", *options]
    if subprocess.call([*pip, "--editable", f".{extra}"], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    for done in (stamp, ENVIRONMENT / "installed.toml"):
        done.write_bytes(project)


def main(arguments: "list[str]") -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("rlmem needs Python 3.11 or later.")
    if arguments[:1] == ["test"]:
        install("[test]", "--no-compile")  # most of the modules that pip would compile are never imported
        # The tests run one to a core, so more threads would only get in each other's way.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        pytest = [PYTHON, "-m", "pytest", "-n", "auto", "--dist", "loadfile", "-m", "not whole_example"]
        return subprocess.call([*pytest, *arguments[1:]], cwd=ROOT)
    install("")
    os.environ.setdefault("RLMEM_DATA", str(ROOT / "data"))
    signal.signal(signal.SIGINT, lambda *_: None)  # rlmem gets Ctrl-C too, and must be left to tidy up
    return subprocess.call([PYTHON, "-m", "rlmem", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
