import argparse
import json
import os
import shutil
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from benchmarks import commands
from benchmarks.commands.cases import COMMANDS, SURVEYS
from benchmarks.processes import CommandFailed, command_line, scratch_folder, timed

CASES = COMMANDS | SURVEYS
WAYS = ["cli", "python", "flows"]
FLOWS = {
    "search": "search_survey",
    "report": "threshold_report",
    "export": "export_catalog",
    "fit": "fit_lenses",
    "train": "train_model",
    "adapt": "adapt_model",
}


def program(call, way):
    if way == "cli":
        return command_line(call.command, *call.arguments, **call.options)
    package, function = "lensfinder", call.command
    if way == "flows":
        package, function = "lensfinder_flows", FLOWS[call.command]
    code = f"import json, sys, {package}; a, o = json.loads(sys.argv[1]); "
    given = json.dumps([call.arguments, call.options], default=str)
    return [sys.executable, "-c", f"{code}{package}.{function}(*a, **o)", given]


def measure(scratch, name, size, way):
    made = CASES[name](scratch, size)
    with made if isinstance(made, AbstractContextManager) else nullcontext(made) as call:
        if call is None or (way == "flows" and call.command not in FLOWS):
            return
        shutil.rmtree(scratch / "out", ignore_errors=True)
        cost = timed(program(call, way), PREFECT_HOME=str(scratch / "prefect"))
        print(f"{name:13}{way:7}{call.what:42}{cost}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=commands.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--through", nargs="+", choices=WAYS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--scratch", metavar="FOLDER", help="inputs stay there for the next time")
    options, failed = parser.parse_args(), []
    # The flows get a temporary server of their own, and never the user's.
    for name in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE"):
        os.environ.pop(name, None)
    with scratch_folder(options.scratch) as scratch:
        for name in options.only:
            for way in options.through or (WAYS if name in COMMANDS else WAYS[:1]):
                for size in options.sizes[: None if options.through or way == "cli" else 1]:
                    try:
                        measure(Path(scratch), name, size, way)
                    except CommandFailed as error:
                        print(f"{name} failed: {error}", flush=True)
                        failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(dict.fromkeys(failed))}")


if __name__ == "__main__":
    main()
