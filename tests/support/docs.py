"""Runs the manual's examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page):
    """The Python blocks of a page under ``docs/``, in order."""
    return re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


def run_examples(page, namespace=None):
    """Run a page's blocks as one program, and return its variables."""
    namespace = {"__name__": "example", **(namespace or {})}
    blocks = examples(page)
    assert blocks, f"{page} has no example"
    for number, block in enumerate(blocks, 1):
        exec(compile(block, f"{page}, example {number}", "exec"), namespace)
    return namespace
