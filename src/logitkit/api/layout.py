"""Moved to `logitkit.model.layout`."""

from logitkit.model.layout import Section, as_html, as_text

__all__ = ["Section", "as_html", "as_text"]
