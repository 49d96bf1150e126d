"""Run the `sh` and `python` blocks of the manual: python -m tests.docs.run_examples [PAGE...]

The tutorial runs first, in an empty folder, and every other page in a copy of what it leaves. The
tutorial's notebook has its own folder. All share one process, because importing the libraries takes
longer than most examples.
"""

import argparse
import contextlib
import glob
import json
import os
import shutil
import socketserver
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import httpx

import tests.conftest  # noqa: F401  (turns the libraries' telemetry off)
from lensfinder.cli import main as lensfinder_main
from tests.docs.pages import NOTEBOOK, PAGES, TUTORIAL, blocks
from tests.services import PATIENCE_S


def visit_and_stop(server, *_):
    """In place of somebody who opens the grading page, and then presses Ctrl-C."""
    threading.Thread(target=server.handle_request, daemon=True).start()
    httpx.get(server.url, trust_env=False, timeout=PATIENCE_S).raise_for_status()
    raise KeyboardInterrupt


def run_command(words):
    print("$", *words, flush=True)
    words = [path for word in words for path in sorted(glob.glob(word)) or [word]]
    if words[0] != "lensfinder":
        subprocess.run(words, check=True)
        return
    with (
        mock.patch.object(socketserver.BaseServer, "serve_forever", visit_and_stop),
        mock.patch("webbrowser.open"),
    ):
        try:
            lensfinder_main(words[1:])
        except SystemExit as ending:
            if ending.code:
                raise


def run_page(page, folder):
    names, start = {"__name__": "example"}, time.perf_counter()
    with contextlib.chdir(folder):
        for block in blocks(page):
            if block.language == "python":
                # The blank lines make a traceback give the line of the page.
                exec(compile("\n" * block.line + block.code, page, "exec"), names)
            else:
                for words in block.commands() if block.language == "sh" else ():
                    run_command(words)
    print(f"== {page.name} passed in {time.perf_counter() - start:.1f} s", flush=True)


def run_notebook(folder):
    """In IPython, which is what a kernel runs. `shown.json` says how each result is shown."""
    from IPython.core.interactiveshell import InteractiveShell

    folder.mkdir()
    shell, shown = InteractiveShell.instance(ipython_dir=str(folder)), []
    shell.display_formatter.active_types = shell.display_formatter.format_types
    with contextlib.chdir(folder):
        for cell in json.loads(NOTEBOOK.read_text())["cells"]:
            if cell["cell_type"] == "code":
                (outcome := shell.run_cell("".join(cell["source"]))).raise_error()
                shown.append(shell.display_formatter.format(outcome.result)[0].keys())
    (folder / "shown.json").write_text(json.dumps(shown, default=list))


def has_examples(page):
    return any(block.language in ("sh", "python") for block in blocks(page))


def run_pages(pages, scratch):
    # A developer's own Prefect settings may point at a real server.
    os.environ.update(PREFECT_HOME=str(scratch / "prefect"), PREFECT_API_URL="")
    os.environ["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = str(PATIENCE_S)
    first = scratch / TUTORIAL.stem
    first.mkdir(parents=True)
    run_page(TUTORIAL, first)
    for page in filter(has_examples, pages):
        if page != TUTORIAL:
            # Links suffice, since lensfinder replaces a file and never writes into it.
            run_page(page, shutil.copytree(first, scratch / page.stem, copy_function=os.link))
    if TUTORIAL in pages:
        # Last, since IPython takes over the process's main module and its hooks.
        run_notebook(scratch / "notebook")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the results here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(options.keep or temporary).resolve()
        run_pages([page.resolve() for page in options.pages], scratch)
