"""The `twingym` command. Heavy imports wait until a command needs them."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError, ModelFailure, Stopped, TwingymError
from ..core.report.tables import printable
from .arguments import parse
from .notices import showing_notices

DONE, UNMET, BAD_INPUT, STOPPED = range(4)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        given = parse(sys.argv[1:] if argv is None else argv)
        if given.pop("version"):
            from importlib.metadata import version

            print(version("twingym"))
            return DONE
        # As `python -m` would, so that module:Name-v0 finds a file in this folder.
        sys.path.append(os.getcwd())
        with showing_notices():
            return _COMMANDS[given.pop("command")](given)
    except KeyboardInterrupt:
        return _fail("Interrupted. The same command resumes.", STOPPED)
    except (Stopped, ModelFailure) as stop:
        return _fail(f"{stop} The same command resumes.", STOPPED)
    except TwingymError as error:
        return _fail(str(error), BAD_INPUT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return STOPPED
    except OSError as error:
        return _fail(f"{error}. Once that is put right, the same command resumes.", STOPPED)


def _fail(message: str, status: int) -> int:
    print(f"twingym: {printable(message)}", file=sys.stderr)
    return status


def _check(settings: dict[str, Any]) -> int:
    from .. import fidelity
    from . import printing

    if "log" in settings:
        gc.set_threshold(100_000)  # a log is millions of objects with no cycles among them
    dry_run, case = settings.pop("dry_run", False), settings.pop("replay", None)
    if case and dry_run:
        raise InputError("--replay has no dry run. It makes five calls for each saved action.")
    required = settings.get("require", ())
    if case:
        replay = fidelity.replay_exploit(case, **settings)
        printing.print_replay(replay)
        return _unmet(replay.unmet(required))
    if dry_run:
        printing.print_cost(fidelity.estimate_check(**settings), settings)
        return _unmet(dict.fromkeys(required, "a dry run measures nothing"))
    result = fidelity.check(**settings, progress=True)
    return _show(result) or (UNMET if result.unmet else DONE)


def _unmet(reasons: dict[str, str]) -> int:
    from . import printing

    printing.print_unmet(reasons)
    return UNMET if reasons else DONE


def _eval(settings: dict[str, Any]) -> int:
    from ..agents import evaluate

    return _show(evaluate(**settings, progress=True))


def _judge(settings: dict[str, Any]) -> int:
    from .. import fidelity

    if "labels" not in settings:
        return _show(fidelity.audit_judge(**settings, progress="log" not in settings))
    if settings.keys() - {"labels", "out"}:
        raise InputError("--labels reads a finished audit's sheet, so it takes only --out.")
    return _show(fidelity.read_labels(settings["labels"], settings.get("out")))


def _train(settings: dict[str, Any]) -> int:
    from ..train import train
    from ..train.policy.launch import EndedByRankZero, is_worker

    # Only rank 0 prints. A worker that failed would have the launcher kill it in mid-report.
    try:
        result = train(**settings, progress=True)
    except EndedByRankZero:
        return DONE
    return DONE if is_worker() else _show(result)


def _fit(settings: dict[str, Any]) -> int:
    from ..train import fit

    return _show(fit(**settings, progress=True))


def _compare(settings: dict[str, Any]) -> int:
    from ..train import compare

    return _show(compare(**settings, progress=True))


def _transfer(settings: dict[str, Any]) -> int:
    from ..train import transfer

    return _show(transfer(**settings, progress=True))


def _replay_audit(settings: dict[str, Any]) -> int:
    from ..train.diagnostics import audit_references

    return _show(audit_references(**settings, progress=True))


def _rescore(settings: dict[str, Any]) -> int:
    from ..train.diagnostics import rescore

    return _show(rescore(**settings, progress=True))


def _show(result: Any) -> int:
    from . import printing

    printing.print_result(result)
    return DONE if result.complete else STOPPED


def _report(given: dict[str, Any]) -> int:
    from ..train import redraw
    from . import printing

    result = redraw(given["folder"])
    if given.get("format", "text") == "text":
        printing.print_result(result)
    else:
        printing.print_for_paper(result, given["format"])
    return DONE


def _list(given: dict[str, Any]) -> int:
    from . import browsing

    if given and "env" not in given:
        raise InputError("Name the benchmark whose tasks to list.")
    if given:
        browsing.list_tasks(given)
    else:
        browsing.list_benchmarks()
    return DONE


def _data(given: dict[str, Any]) -> int:
    from . import browsing

    if "env" in given:
        browsing.fetch_data(given)
    else:
        browsing.list_data(given.get("cache"))
    return DONE


def _play(given: dict[str, Any]) -> int:
    from .play import play

    play(given)
    return DONE


def _serve(given: dict[str, Any]) -> int:
    from ..integrations.openenv import serve

    def announce(address: str) -> None:
        print(f"Serving at {address}. Ctrl-C stops it.", flush=True)

    serve(**given, on_ready=announce)
    return DONE


_COMMANDS = {
    "check": _check,
    "eval": _eval,
    "judge": _judge,
    "train": _train,
    "fit": _fit,
    "compare": _compare,
    "transfer": _transfer,
    "replay-audit": _replay_audit,
    "rescore": _rescore,
    "report": _report,
    "list": _list,
    "data": _data,
    "play": _play,
    "serve": _serve,
}
