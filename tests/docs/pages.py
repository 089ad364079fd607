"""Parses the documentation pages into examples, code spans, links and anchors."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


@dataclass(frozen=True)
class Page:
    path: Path

    @property
    def blocks(self):
        """Each fenced block's language and text."""
        return FENCE.findall(self.path.read_text("utf-8"))

    @property
    def prose(self):
        return FENCE.sub("", self.path.read_text("utf-8"))

    @property
    def spans(self):
        return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]

    @property
    def links(self):
        """The file and anchor of each relative link."""
        targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", self.prose)
        return [((self.path.parent / file).resolve() if file else self.path, name) for file, name in targets]

    @property
    def anchors(self):
        headings = re.findall(r"^#+ (.*)", self.prose, re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
