"""Names become steps, results go to standard output, and errors become exit statuses."""

import io
import itertools
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence

import asrtrain
from asrtrain.base.errors import UsageError, UserError, message_of, suggest
from asrtrain.base.full_install import lack_of_package
from asrtrain.steps import COMMANDS

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are data, so they are UTF-8 like our files, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        _dispatch(words)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return _fail("Interrupted.", 128 + signal.SIGINT)
    except UserError as error:
        return _fail(str(error), error.exit_status)
    except OSError as error:
        return _fail(message_of(error), 1)
    except MemoryError:
        return _fail("Out of memory. Run fewer jobs at once, or on a machine that has more.", 1)
    except Exception:
        log.exception("This is a bug in asrtrain or in a network of your own:")
        return 1
    return 0


def _dispatch(words: list[str]) -> None:
    name = words[0] if words else "--help"
    if name in ("-h", "--help"):
        print(_overview())
    elif name == "--version":
        print(f"asrtrain {asrtrain.__version__}")
    elif name in COMMANDS:
        try:
            _run(name, words[1:])
        except ModuleNotFoundError as error:
            raise lack_of_package(error, f"asrtrain {name}") or error from None
    else:
        raise UsageError(f"Unknown command {name!r}.{suggest(name, COMMANDS)} See asrtrain --help.")


def _run(name: str, words: list[str]) -> None:
    # Imported here, so that the overview and --version are quick.
    from asrtrain.base.logs import start_logging
    from asrtrain.cli.arguments import parse_command_line

    step = getattr(asrtrain, COMMANDS[name].function)
    given = parse_command_line(name, step, words)
    start_logging(given.pop("log_level"), given.pop("log_file"))
    result = step.start(**given)
    for item in result if isinstance(result, Iterator) else [result]:
        if item is not None and (text := str(item)):
            print(text, flush=True)


def _overview() -> str:
    lines = ["usage: asrtrain COMMAND [options] INPUTS... OUTPUT"]
    for topic, commands in itertools.groupby(COMMANDS.values(), lambda command: command.topic):
        lines += ["", topic, *(f"  {entry.name:<18} {entry.summary}" for entry in commands)]
    return "\n".join([*lines, "", "asrtrain COMMAND --help lists a command's options."])


def _fail(message: str, status: int) -> int:
    if log.hasHandlers():
        log.debug("The error was raised here:", exc_info=True)
        log.error(message)
    else:
        print(f"ERROR: {message}", file=sys.stderr)
    return status
