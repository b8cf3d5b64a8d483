"""Studies with their hierarchical fits cut to a fraction of a second each."""

import re
import shutil

SHORT = 'method = "hierarchical"\nchains = 2\nwarmup = 200\nmax_iterations = 200'


def shortened(study, folder):
    """A copy of the study, and of the files beside it, in `folder`."""
    copy = shutil.copytree(study.parent, folder, ignore=shutil.ignore_patterns("__pycache__")) / study.name
    text = re.sub(r"(?m)^(chains|warmup|max_iterations|full = \{ chains) = .*\n", "", study.read_text(encoding="utf-8"))
    copy.write_text(text.replace('method = "hierarchical"', SHORT), encoding="utf-8")
    return copy
