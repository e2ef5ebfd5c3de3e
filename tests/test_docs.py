import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    broken, linked = [], set()
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    assert set(PAGES[1:]) - linked == set()


def test_the_processing_example_prints_what_it_says(capsys):
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)[1], {}
    )
    printed = [float(word) for word in capsys.readouterr().out.split()]
    assert printed == pytest.approx([0.4, 0], abs=1e-3)
