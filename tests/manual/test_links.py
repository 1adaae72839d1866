import re
import tomllib
from urllib.parse import unquote, urlsplit

import pytest
from pages import PAGES, ROOT, extract_anchors, extract_links, read_page


def resolve_link(page, link):
    return (
        ((ROOT / page).parent / path).resolve() if (path := unquote(urlsplit(link).path)) else (ROOT / page).resolve()
    )


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve_to_files_and_headings(page):
    def is_broken(link):
        target, anchor = resolve_link(page, link), unquote(urlsplit(link).fragment)
        return not target.exists() or (anchor and anchor not in extract_anchors(target))

    assert [link for link in extract_links(page) if not urlsplit(link).scheme and is_broken(link)] == []


@pytest.mark.parametrize("page", PAGES)
def test_referenced_files_exist(page):
    referenced_paths = re.findall(r"\b(?:benchmarks|scripts|examples|tests|src)/[\w/.-]*\.\w+", read_page(page))
    assert [path for path in referenced_paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("readme", ["README.md", "README.ko.md"])
def test_readme_links_to_every_docs_page(readme):
    link_targets = {resolve_link(readme, link) for link in extract_links(readme)}
    assert [page for page in PAGES if page.startswith("docs/") and (ROOT / page).resolve() not in link_targets] == []


def test_readmes_report_same_metrics():
    english, korean = (re.findall(r"\| ([\d.]+)[%×]", read_page(page)) for page in ("README.md", "README.ko.md"))
    assert english == korean != []


def test_architecture_page_lists_import_linter_layers():
    project = tomllib.loads(read_page("pyproject.toml"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    assert re.findall(r"(?m)^\| `(\w+)` \|", read_page("docs/architecture.md"))[: len(layers)] == layers[::-1]


def test_documented_python_versions_match_pyproject():
    minimum_version = tomllib.loads(read_page("pyproject.toml"))["project"]["requires-python"].removeprefix(">=")
    assert f"Python {minimum_version} or later" in read_page("docs/install.md")
    venv_version = read_page(".python-version").strip()
    for page in ("README.md", "README.ko.md"):
        assert set(re.findall(r"Python (3\.\d+)", read_page(page))) == {venv_version}, page


@pytest.mark.parametrize("page", PAGES)
def test_referenced_benchmark_and_script_modules_exist(page):
    modules = re.findall(r"-m (benchmarks|scripts)\.([a-z_]+)", read_page(page))
    assert [name for package, name in modules if not (ROOT / package / f"{name}.py").exists()] == []
