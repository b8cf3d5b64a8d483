"""Wall time and peak memory of each command, from a fresh process, as a Markdown table. Needs a quiet machine.

    python scripts/benchmark_commands.py [--shared DIR] [--long]

A first run has an empty cache of compiled code. --long adds --full, --robustness and Jepma et al.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(arguments: list[str], cache: Path) -> tuple[float, float]:
    """Seconds, and the GB of the largest process."""
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--long", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rlmem, out = ["-m", "rlmem"], ["--out", f"{scratch}/out"]
        paper = [*rlmem, "reproduce", "rosenbaum2022", "--data", str(options.shared / "data/rosenbaum2022"), *out]
        commands = {
            "`import pandas`": ["-c", "import pandas"],
            "`rlmem --help`": [*rlmem, "--help"],
            "`rlmem demo`, first run": [*rlmem, "demo", *out],
            "`rlmem demo`": [*rlmem, "demo", *out],
            "`rlmem reproduce rosenbaum2022`, first run after the demo": paper,
            "`rlmem reproduce rosenbaum2022`": paper,
        }
        if options.long:
            commands |= {f"with `{flag}`": [*paper, flag] for flag in ("--full", "--robustness")}
            commands["`rlmem reproduce jepma2020`, first run"] = [*rlmem, "reproduce", "jepma2020", *out]
        print("| Command | Seconds | Peak (GB) |\n|---|---|---|")
        for name, arguments in commands.items():
            seconds, memory = measure(arguments, Path(scratch) / "compiled")
            print(f"| {name} | {seconds:.2f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    main()
