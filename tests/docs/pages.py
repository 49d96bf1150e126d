"""The manual's pages, and the code in them."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs/tutorial.md"
NOTEBOOK = ROOT / "docs/tutorial.ipynb"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    line: int
    code: str

    def commands(self):
        """Each command as a list of words, without the variables that are set before it."""
        for line in self.code.replace("\\\n", " ").splitlines():
            if self.language == "console" and not line.startswith("$ "):
                continue
            for command in line.removeprefix("$ ").split(" && "):
                words = shlex.split(command.removesuffix(" &"), comments=True)
                while words and "=" in words[0]:
                    del words[0]
                if words:
                    yield words


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    fences = (token for token in tokens(page) if token.type == "fence")
    return [Block(fence.info, fence.map[0] + 1, fence.content) for fence in fences]


def inline(page, kind):
    return [each for token in tokens(page) for each in token.children or () if each.type == kind]
