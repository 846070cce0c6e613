"""A hook for MkDocs. It lays the site out as the repository is, so that a link reads alike in both."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]


def on_files(files, config):
    """The theme's files, every page, and each file of the repository that a page links to."""
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    pages = [page for page in pages if page.parent != ROOT or page.stem.isupper()]  # not a report of `make gpu-check`
    links = ((page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)", page.read_text("utf-8")))
    linked = {path for page, link in links if (path := (page.parent / link).resolve()).is_file()}
    names = sorted(str(path.relative_to(ROOT)) for path in {*pages, *linked})
    theme = [file for file in files if file.src_dir != config.docs_dir]
    return Files([*theme, *(File(name, str(ROOT), config.site_dir, config.use_directory_urls) for name in names)])
