"""The documentation's examples run, and a user's type checker sees the right types."""

import re
import subprocess
import sys

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n)?```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run(*arguments, cwd):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_a_pages_examples_run(page, tmp_path):
    """A page's Python blocks form one program. A block marked as a file is written beside it."""
    program = []
    for name, language, source in BLOCK.findall(page.read_text("utf-8")):
        if name:
            (tmp_path / name).write_text(source, "utf-8")
        elif language == "python":
            program.append(source)
    (tmp_path / "page.py").write_text("\n".join(program), "utf-8")
    run("page.py", cwd=tmp_path)
    if list(tmp_path.glob("test_*.py")):
        assert "passed" in run("-m", "pytest", "-q", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        found = page.parent / (target or page.name)
        assert found.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", found.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_quickstart_shows_a_good_a_repaired_and_a_refused_call(tmp_path):
    printed = run(str(ROOT / "examples" / "quickstart.py"), cwd=tmp_path)
    assert "stored model reply" in printed
    assert re.findall(r"^\[(\w+)\]", printed, re.MULTILINE) == [
        "good",
        "good",
        "repaired",
        "refused",
    ]
    assert '{"price":"13.50","arrives":"2027-03-02"}' in printed


def test_the_support_desk_passes_its_own_tests_and_the_check():
    assert "passed" in run("-m", "pytest", "-q", "examples/support_desk", cwd=ROOT)
    config = "examples/support_desk/agent.yaml"
    assert "Faults: 0" in run("-m", "toolreg", "check", "--config", config, cwd=ROOT)


def test_mypy_sees_a_decorated_functions_own_signature():
    assert "Success" in run(
        "-m", "mypy", "--strict", "tests/typed_usage.py", "examples/quickstart.py", cwd=ROOT
    )
