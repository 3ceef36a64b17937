import re

import pytest
from cityhash import CityHash64

from fidstore.featurizer import Spec, fid
from fidstore.store import open_store

from .servers import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    text, names = page.read_text(), {}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            open_store("memory://", Spec.loads(code)).close()
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in target.read_text().lower()


def test_worked_fids_hold():
    rows = re.findall(r'\| (\d+) \| `"(.*)"` \| (\d+) \| (\d+) \|', (ROOT / "docs" / "fids.md").read_text())
    assert len(rows) == 5
    assert [(str(CityHash64(text)), str(fid(int(slot), text))) for slot, text, *_ in rows] == [row[2:] for row in rows]
