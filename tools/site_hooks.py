"""MkDocs hooks that let one set of pages read well both in the repository and on the site."""

import html
import re
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]

_OUTSIDE = re.compile(r"\]\(\.\./((?:examples|benchmarks|tests|src)/[^)#]*|[A-Z]+(?:\.md)?)\)")
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\s*\\[(\[](.*?)\\[)\]]\s*</\1>', re.DOTALL)


def on_files(files: Files, config: Any) -> Files:
    """A file outside docs/ that a page links to is served as plain text."""
    pages = files.documentation_pages()
    for path in {path for page in pages for path in _OUTSIDE.findall(page.content_string)}:
        files.append(File.generated(config, f"source/{path}.txt", abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Points those links at the copies, and marks printed output for the style sheet."""
    # In a table's code, GitHub needs a backslash before a bar, and MkDocs would show it.
    markdown = markdown.replace(r"\|", "|")
    markdown = _OUTSIDE.sub(r"](source/\1.txt)", markdown)
    return markdown.replace("```output\n", "``` { .text .output .no-copy }\n")


def on_page_content(content: str, **_: Any) -> str:
    """Formulas become MathML, which browsers draw with no script and no network."""

    def as_mathml(formula: re.Match[str]) -> str:
        tag, latex = formula.groups()
        # GitHub would unescape the short form of a thin space, and Chromium draws only that one.
        latex = html.unescape(latex).replace(r"\thinspace", r"\,")
        mathml = convert(latex, display="block" if tag == "div" else "inline")
        return f'<{tag} class="formula">{mathml}</{tag}>'

    return _FORMULA.sub(as_mathml, content)
