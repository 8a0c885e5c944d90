"""A Griffe extension that turns docstrings written for `help()` into the reference's Markdown."""

import re
from typing import Any

import griffe

_ARGUMENT = re.compile(r"\s*(\w+(?:, \w+)*) ?: (.*)")
_HEADING = re.compile(r"^(\w+)\n-+$", re.MULTILINE)


def as_markdown(docstring: str) -> str:
    """Lines such as `name: meaning` become a list, and paragraphs that start with `>>>` become code."""
    paragraphs = []
    for paragraph in _HEADING.sub(r"**\1**", docstring).split("\n\n"):
        if paragraph.startswith(">>>"):
            code = re.sub(r" +# doctest:.*", "", paragraph)
            paragraphs.append(f"```pycon\n{code}\n```")
            continue
        lines: list[str] = []
        for line in paragraph.splitlines():
            if argument := _ARGUMENT.fullmatch(line):
                lines.append(f"\n- **{argument[1]}**: {argument[2]}")
            else:
                lines.append(line.strip())
        # Outside backticks, `p_<class>` would be read as HTML.
        text = re.sub(r"`[^`]*`|<", lambda found: "&lt;" if found[0] == "<" else found[0], "\n".join(lines))
        paragraphs.append(text.replace("\n\n- ", "\n- ").replace("\n- ", "\n\n- ", 1))
    return "\n\n".join(paragraphs)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """A model's base class has methods for the packages below the API, which are not for users."""
        if cls.name == "Predictor":
            for name in [name for name, member in cls.members.items() if member.docstring]:
                cls.del_member(name)
