"""Sphinx's settings. `make docs` builds the manual.

The source folder is the repository's root, so that the same relative links work in the Markdown
files and on the site.
"""

import sys
import tomllib
from pathlib import Path

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "site"))

project = "lensfinder"
copyright = "the lensfinder developers"
release = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["project"]["version"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "generated_parts"]
root_doc = "docs/index"
include_patterns = ["docs/*.md", "CHANGELOG.md", "CONTRIBUTING.md"]
exclude_patterns = [".*", "build", "demo"]
nitpicky = True
myst_heading_anchors = 3
# Typographic dashes would corrupt options such as --fpr.
smartquotes = False

# Docstrings mark code with single backticks, and most annotations are private aliases.
default_role = "literal"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"lensfinder {release}"
html_copy_source = False
html_css_files = ["tables.css"]
html_static_path = ["site/tables.css"]
