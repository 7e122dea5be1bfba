"""The manual's examples run, and its links lead somewhere.

A `python` block is a program, and a page's blocks run in order. A `text` block straight after one
is what it prints. A `py` block is an excerpt.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def examples(page):
    return blocks(page.read_text(), "python")


def outputs(page):
    return re.findall(
        r"^```python\n[^`]*```\n\n```text\n([^`]*)```", page.read_text(), re.MULTILINE
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(examples(page)))
    ran = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    for shown in outputs(page):
        assert shown in ran.stdout.decode()


def test_the_workflow_tutorial_prints_what_it_shows(tmp_path):
    page = (ROOT / "docs/tutorial-workflow.md").read_text()
    (tmp_path / "Snakefile").write_text(blocks(page, "snakemake")[0])
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert len(steps) == 5
    for command, shown in steps:
        ran = subprocess.run(
            [sys.executable, "-m", *command.split()], cwd=tmp_path, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        printed = without_measurements(ran.stdout + ran.stderr)
        for line in set(shown.splitlines()) - {"…"}:
            # The reason for an amount depends on what was measured.
            assert without_measurements(line.partition("up to")[0]) in printed


def without_measurements(text):
    return re.sub(r"[\d.:─\s-]+", " ", text).strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
