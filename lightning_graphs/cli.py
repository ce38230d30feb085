"""What all commands share: arguments, `--json`, signals and exit codes. It imports nothing slow."""

import argparse
import contextlib
import json
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, NoReturn

from lightning_graphs.errors import Interrupted, TrainingError, UserError


@dataclass(frozen=True)
class Reply:
    """A command's result, for people and for `--json`."""

    text: str
    data: dict[str, Any]


def command_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    """A parser that already takes `key=value` overrides and `--json`."""
    parser = argparse.ArgumentParser(prog=f"lightning-graphs {name}", description=description)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, which win over any config file")
    parser.add_argument("--json", action="store_true", help="print one JSON object, and nothing else")
    return parser


def run_command(
    parser: argparse.ArgumentParser, command: Callable[[argparse.Namespace], Reply | None], argv: Sequence[str] | None
) -> int:
    """Run `command` and print its reply. Returns 2 for a user's mistake, 1 for failed training, 128 + a signal."""
    arguments = parser.parse_intermixed_args(argv)
    previous_handler = signal.signal(signal.SIGTERM, raise_interrupted)
    try:
        # Libraries and users' own modules print too, and standard output is for the reply alone.
        with contextlib.redirect_stdout(sys.stderr):
            reply = command(arguments)
    except UserError as error:
        return _report(error, 2, "error: ")
    except TrainingError as error:
        return _report(error, 1, "error: ")
    except Interrupted as error:
        return _report(error, 128 + error.signal_number)
    except KeyboardInterrupt as error:
        return _report(error, 128 + signal.SIGINT, "Stopped by SIGINT.")
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    if reply is not None:  # Of a launcher's ranks, only the first answers.
        print(json.dumps(reply.data, allow_nan=False) if arguments.json else reply.text)
    return 0


def raise_interrupted(signal_number: int, _frame: FrameType | None) -> NoReturn:
    raise Interrupted(signal_number)


def _report(error: BaseException, exit_code: int, prefix: str = "") -> int:
    print(f"{prefix}{error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return exit_code
