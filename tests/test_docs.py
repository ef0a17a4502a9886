import re
from pathlib import Path

from scripts.reference import pages

ROOT = Path(__file__).parent.parent


def test_the_reference_pages_are_current():
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `python -m scripts.reference`"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    docs = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *docs]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in docs if f"(docs/{page.name})" not in (ROOT / "README.md").read_text()] == []
