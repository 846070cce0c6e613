"""One name means one thing."""

import re
from collections import Counter
from pathlib import Path

import outboard as ob

SHARED = {
    **dict.fromkeys(
        ["Array", "Kernel", "Block", "Exit", "If", "Parameter"], "one is the IR's, and is written `ir.Name`"
    ),
    "Edge": "a way into a meeting of control flow, in Python and in C",
    "Result": "public, as `qmc.Result` and `neutron.Result`",
}


def test_no_two_classes_have_one_name():
    texts = (path.read_text(encoding="utf-8") for path in Path(ob.__file__).parent.rglob("*.py"))
    counts = Counter(name for text in texts for name in re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE))
    assert {name: count for name, count in counts.items() if count > 1} == dict.fromkeys(SHARED, 2)
