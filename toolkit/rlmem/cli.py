"""The command line. Each command calls the function that a script would."""

import atexit
import gc
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rlmem
from rlmem.core.console import LOG, spell_out_on_streams
from rlmem.core.errors import RlmemError
from rlmem.core.wording import count

if TYPE_CHECKING:
    from rlmem.report.report import Report

DIFFERS, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="From trial files to a finished report on learning and memory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Out = Annotated[Path | None, typer.Option(help="Folder for the outputs.  [default: rlmem-NAME]", metavar="DIR")]
Data = Annotated[Path | None, typer.Option(help="Folder that holds the data files.", metavar="DIR")]
Jobs = Annotated[
    int | None, typer.Option(help="Cores to use; results do not depend on it.  [default: all]", min=1, metavar="N")
]
Scheduler = Annotated[
    str | None, typer.Option(help="Run resampling and simulations on this Dask cluster.", metavar="ADDRESS")
]
Seed = Annotated[int | None, typer.Option(help="Seed, in place of the study's own.", min=0, metavar="N")]
Robustness = Annotated[bool, typer.Option("--robustness", help="Also run the study's specification curves.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Fit everything again, and reuse nothing from the last run.")]
Full = Annotated[bool, typer.Option("--full", help="Run simulations at their full length.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rlmem {rlmem.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None: ...


@app.command()
def demo(
    out: Out = None, jobs: Jobs = None, scheduler: Scheduler = None, seed: Seed = None, fresh: Fresh = False
) -> None:
    """Analyse a simulated study whose true values are known. Needs no data and no network."""
    from rlmem.papers.catalogue import DEMO

    out = out or Path("rlmem-demo")
    with _running(scheduler):
        report = rlmem.run_study(DEMO, out, seed=seed, jobs=jobs, fresh=fresh)
    _announce(report, out)


@app.command()
def reproduce(
    paper: Annotated[str, typer.Argument(help="rosenbaum2022 or jepma2020")],
    data: Data = None,
    out: Out = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    seed: Seed = None,
    full: Full = False,
    robustness: Robustness = False,
    fresh: Fresh = False,
) -> None:
    """Reproduce a paper and compare with its printed numbers. Exits with 1 if any differs."""
    out = out or Path(f"rlmem-{paper}")
    with _running(scheduler):
        report = rlmem.reproduce(
            paper, out, data=data, seed=seed, jobs=jobs, full=full, robustness=robustness, fresh=fresh
        )
    _announce(report, out)


@app.command()
def run(
    study: Annotated[Path, typer.Argument(help="The study file.")],
    data: Data = None,
    out: Out = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    seed: Seed = None,
    full: Full = False,
    robustness: Robustness = False,
    fresh: Fresh = False,
) -> None:
    """Run a study file. It can call Python beside it, so run only those that you trust."""
    out = out or study.parent / f"rlmem-{study.stem}"
    with _running(scheduler):
        report = rlmem.run_study(
            study, out, data=data, seed=seed, jobs=jobs, full=full, robustness=robustness, fresh=fresh
        )
    _announce(report, out)


@app.command()
def init(
    files: Annotated[list[Path], typer.Argument(help="Data files, folders or patterns.", metavar="FILE...")],
    out: Annotated[Path, typer.Option(help="The study file to write.", metavar="FILE")] = Path("study.toml"),
) -> None:
    """Write a study file for your data files, with each guess marked. Overwrites nothing."""
    written = rlmem.init_study(files, out)
    typed = f'"{out}"' if " " in str(out) else out
    lines = written.read_text(encoding="utf-8").splitlines()
    for line in lines:
        if line.startswith("# Passed over"):
            print(line.removeprefix("# "))
    left = sum('"FILL IN"' in line for line in lines if not line.startswith("#"))
    complete = f' and complete {count(left, "line")} marked "FILL IN"' if left else ""
    print(f'Wrote {written}. Read the lines marked "guess"{complete}, then: rlmem check {typed}')


@app.command()
def check(study: Annotated[Path, typer.Argument(help="The study file.")], data: Data = None) -> None:
    """List every problem with a study and its data, and the rows that it would drop, without fitting."""
    result = rlmem.check_study(study, data=data)
    for level, rows in result.table.groupby("level", sort=False):
        if level == "unchecked":
            print(f"Not checked, as they await a fit or a repair above: {', '.join(rows.place)}.\n")
            continue
        print(f"{level.capitalize()}s:")
        for row in rows.itertuples():
            print(f"  {row.place}: {row.message}" if row.place else f"  {row.message}")
        print()
    problems, warnings = (int(result.summary[key] or 0) for key in ("problems", "warnings"))
    print(f"{count(problems, 'problem')}, {count(warnings, 'warning')}.{'' if problems else ' Ready to run.'}")
    raise typer.Exit(BAD_INPUT if problems else 0)


@app.command()
def render(
    results: Annotated[Path, typer.Argument(help="A results.json, or the folder that holds it.")],
    out: Annotated[
        Path | None, typer.Option(help="Folder for the outputs.  [default: the same]", metavar="DIR")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Write the report and the manuscript files again from saved results, without refitting."""
    out = out or (results if results.is_dir() else results.parent)
    rlmem.save_report(rlmem.load_results(results), out, jobs=jobs)
    print(f"Report: {out / 'report.html'}")


@contextmanager
def _running(scheduler: str | None) -> Iterator[None]:
    """On the cluster, if there is one. News of the run goes to standard output, as standard error is for faults."""
    handler, level = logging.StreamHandler(sys.stdout), LOG.level
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    try:
        with nullcontext() if scheduler is None else rlmem.cluster(scheduler):
            yield
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(level)


def _announce(report: "Report", out: Path) -> None:
    from rlmem.report.privacy import shareable
    from rlmem.report.text import overview
    from rlmem.report.text.exhibits import exhibits_of, verdict_of

    shown = shareable(report)
    exhibits = exhibits_of(shown)
    print(f"{report.title}{' [simulated data]' if report.simulated else ''}\n")
    for name, sentences in overview.summary(shown, exhibits).items():
        print("\n    ".join([exhibits[name].title, *(sentence.text for sentence in sentences)]))
    for finding in shown.findings:
        judgement = verdict_of(finding, exhibits)
        cautions = [f"Caution: {text}" for text in exhibits[finding.analysis].cautions]
        print("\n    ".join([f"{judgement.status}: {finding.claim}", judgement.evidence, *cautions]))
    for text, name in overview.further_cautions(shown, exhibits).items():
        print(f"Caution on {exhibits[name].title}: {text}")
    for entry in report.entries.values():
        if entry.result.unconverged:
            print(f"Did not converge: {entry.title}")
    verdicts = {} if report.comparison is None else report.comparison.verdict.value_counts().to_dict()
    if verdicts:
        print(f"\nPrinted numbers: {', '.join(f'{number} {verdict}' for verdict, number in verdicts.items())}")
    print(f"\nReport: {out / 'report.html'}")
    if "differs" in verdicts:
        raise typer.Exit(DIFFERS)


def main() -> None:
    spell_out_on_streams()  # a console that cannot show a letter must not fail a finished run
    # Libraries make millions of objects that live to the end, and by default the collector visits them over and over.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def unraisable(lost: "sys.UnraisableHookArgs") -> None:
        # Python cannot stop inside a destructor or a callback from C, so ask again a moment later.
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            sys.__unraisablehook__(lost)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = unraisable
    try:
        app(prog_name="rlmem")
    except BaseException as error:
        # On its way through compiled code or an import, Ctrl-C can turn into any other exception.
        if interrupted:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            print("Stopped.", file=sys.stderr)
            sys.exit(INTERRUPTED)
        if not isinstance(error, RlmemError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
