"""A source such as `archive/2024-*/**/*.jpg`."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import has_magic
from typing import Self

from fsspec.utils import glob_translate

from screening.storage.locations import join


@dataclass(frozen=True)
class Glob:
    root: str
    """The folder above the first wildcard."""
    steps: tuple[str, ...]
    expression: re.Pattern[str]

    @classmethod
    def parse(cls, location: str) -> Self | None:
        """None if there is no wildcard."""
        if not has_magic(location):
            return None
        steps = location.split("/")
        fixed = next(index for index, step in enumerate(steps) if has_magic(step))
        root = "/".join(steps[:fixed]) or "/"
        # A folder that matches brings all that is in it, as it would if it were named alone.
        expression = glob_translate("/".join(steps[fixed:])).removesuffix(r"\Z") + r"(?:/.*)?\Z"
        return cls(root, tuple(steps[fixed:]), re.compile(expression, re.DOTALL))

    def matches(self, path: str) -> bool:
        return self.expression.match(self._below_root(path)) is not None

    def may_hold_matches(self, folder: str) -> bool:
        for name, step in zip(self._below_root(folder).split("/"), self.steps, strict=False):
            if step == "**":
                break
            if not fnmatchcase(name, step):
                return False
        return True

    def _below_root(self, path: str) -> str:
        return path.removeprefix(join(self.root, ""))
