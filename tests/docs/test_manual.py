"""The manual builds, and what it names is there."""

import pkgutil
import re
import tomllib
from urllib.parse import unquote, urlsplit

import pytest
import yaml

import lensfinder
from tests.browser import open_page
from tests.docs.pages import PAGES, ROOT, inline
from tests.services import run_to_end

PYTHON_NAME = re.compile(r"lensfinder(_core|_flows)?(\.\w+)+")
SOURCE_PATH = re.compile(r"(benchmarks|deploy|docs|flows|lensfinder_core|pipeline|tests)/[\w./]*")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    arguments = ["-m", "sphinx", "--fail-on-warning", "--conf-dir", "docs", ".", folder]
    code = run_to_end(*arguments, log=folder / "log", cwd=ROOT)
    assert code == 0, (folder / "log").read_text()[-5000:]
    return folder


def test_the_references_are_made_from_the_code(site):
    api, commands = ((site / f"docs/{page}.html").read_text() for page in ("api", "commands"))
    for name in [*lensfinder.__all__, "Run.open", "Run.candidates", "Run.scored", "Run.stamps"]:
        assert re.search(rf'id="lensfinder\.{name}[".]', api), name
    assert "--no-screen" in commands


def test_the_site_loads_nothing_from_other_hosts(site):
    """The browser shows what the theme loads, and the pages' source what each adds to that."""
    assert [
        path for path in site.rglob("*.html") if re.search('src="(http|//)', path.read_text())
    ] == []
    requested = []
    with open_page() as page:
        page.route(re.compile("^(?!file:)"), lambda route: route.abort())
        page.on("request", lambda request: requested.append(request.url))
        for path in [site / "search.html", site / "docs/thresholds.html"]:
            page.goto(path.as_uri())
    assert any(url.endswith("report.png") for url in requested)
    assert [url for url in requested if not url.startswith(("file:", "data:"))] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_names_and_source_paths_in_the_text_exist(page):
    for text in (span.content for span in inline(page, "code_inline")):
        if PYTHON_NAME.fullmatch(text):
            pkgutil.resolve_name(text)
        elif SOURCE_PATH.fullmatch(text):
            assert (ROOT / text).exists(), text


def test_the_links_of_the_readme_lead_somewhere():
    """Sphinx checks those of the other pages."""
    for link in inline(ROOT / "README.md", "link_open"):
        address = urlsplit(link.attrs["href"])
        assert address.scheme or (ROOT / unquote(address.path)).exists(), address.path


def test_the_citation_and_the_changelog_are_of_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))["version"] == version
    assert f"\n## {version}" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def test_the_architecture_page_has_the_layers_of_the_contracts_in_their_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = [layer for each in contracts["contracts"] for layer in each.get("layers", ())]
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    listed = re.findall(r"\w+", " ".join(rows))
    assert listed == [name for name in re.findall(r"\w+", " ".join(layers)) if name != "__main__"]
