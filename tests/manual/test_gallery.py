"""The gallery shows every example, and its pictures are what the examples draw today."""

import numpy as np
import pytest
from manual import pages
from manual.pages import ROOT
from matplotlib.image import imread

from tools import gallery

PICTURES = ROOT / "docs/gallery"


def test_it_has_every_example_and_picture():
    page, names = pages.text_of("docs/gallery.md"), [*gallery.TUTORIALS, *gallery.DRAWINGS]
    examples = [path.name for path in (ROOT / "examples").glob("*.*") if path.name != "demo.py"]
    assert [name for name in examples if f"(../examples/{name})" not in page] == []
    assert [name for name in names if f"(gallery/{name}.png)" not in page] == []
    assert sorted(path.stem for path in PICTURES.iterdir()) == sorted(names)
    assert max(path.stat().st_size for path in PICTURES.iterdir()) < 100_000


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.thorough] * (name == "silicon")) for name in gallery.DRAWINGS]
)
def test_a_picture_is_drawn_again(name, tmp_path):
    """Squares of 50 pixels are compared, since fonts and margins differ between versions of Matplotlib."""
    gallery.draw(name, tmp_path)
    new, kept = (imread(folder / f"{name}.png")[..., :3].reshape(8, 50, 10, 50, 3) for folder in (tmp_path, PICTURES))
    new, kept = new.mean(axis=(1, 3)), kept.mean(axis=(1, 3))
    assert np.abs(new - kept).mean() < 0.4 * kept.std()
