"""Add to the Markdown pages what only the site has: the navigation, and the two references.

The pages themselves thus hold no Sphinx markup, and read well in the repository.
"""

import inspect
import pkgutil
import re

import typer

import lensfinder
from lensfinder.cli import build_app

MARKER = re.compile(r"<!-- generated: (\w+) -->")
INDEX_ROW = re.compile(r"^\| \[(.+?)\]\((.+?)\.md\)", re.MULTILINE)
# Run's other methods serve the pipeline, and may change.
METHODS = {
    "Run": [
        "open",
        "candidates",
        "summary",
        "status",
        "failures",
        "objects",
        "scored",
        "stamps",
        "show",
    ]
}
DEEPER_NAMES = ["flags.Flag", "storage.labelled.write_labelled"]


def fenced(directive, lines):
    return "\n".join([f"```{{{directive}}}", *lines, "```", ""])


def navigation(index):
    """A part of the side bar for each section of the index, with the pages of its table."""
    for section in index.split("\n## ")[1:]:
        pages = [f"{title} <{page}>" for title, page in INDEX_ROW.findall(section)]
        yield fenced("toctree", [":hidden:", f":caption: {section.splitlines()[0]}", *pages])


def as_text(text):
    """Help is plain text with backticks, where Markdown would give other signs a meaning."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([*_<\[])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def commands():
    for name, command in typer.main.get_command(build_app()).commands.items():
        context = typer.Context(command, info_name=f"lensfinder {name}")
        yield f"(command-{name})=\n## {name}\n"
        yield from (as_text(paragraph) + "\n" for paragraph in command.help.split("\n\n"))
        yield f"```text\n{command.get_usage(context)}\n```\n"
        yield "| Argument or option | Meaning |\n|---|---|"
        for record in filter(None, (each.get_help_record(context) for each in command.params)):
            cells = f"`{record[0]}`", as_text(record[1])
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        yield f"\nIn Python: {{py:func}}`lensfinder.{name}`.\n"


def api():
    command_names = typer.main.get_command(build_app()).commands
    yield "## The commands as functions\n"
    for name in command_names:
        options = f"   For each option, see :ref:`lensfinder {name} <command-{name}>`."
        yield fenced("eval-rst", [f".. autofunction:: lensfinder.{name}", "", options])
    yield "## Other names\n"
    others = [name for name in lensfinder.__all__ if name not in command_names]
    for name in [*others, *DEEPER_NAMES]:
        thing = pkgutil.resolve_name(f"lensfinder.{name}")
        if inspect.isclass(thing):
            methods = [f"   .. automethod:: {method}" for method in METHODS.get(name, ())]
            yield fenced("eval-rst", [f".. autoclass:: lensfinder.{name}()", "", *methods])
        elif callable(thing):
            yield fenced("eval-rst", [f".. autofunction:: lensfinder.{name}"])


def complete(app, page, source):
    parts = {"commands": commands, "api": api}
    source[0] = MARKER.sub(lambda marker: "\n".join(parts[marker[1]]()), source[0])
    if page == app.config.root_doc:
        source[0] = "\n".join([source[0], *navigation(source[0])])


def setup(app):
    app.connect("source-read", complete)
