"""Draws a few words as an SVG badge."""

from typing import NamedTuple

from fastapi import Response
from markupsafe import Markup

# Each keeps white text at a contrast of 4.5 or more.
RED, AMBER, GREEN, GREY = "#c62f26", "#9a6700", "#1a7f37", "#6a737d"
_SVG = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img"'
    ' aria-label="{label}: {text}"><title>{label}: {text}</title>'
    '<clipPath id="round"><rect width="{width}" height="20" rx="3"/></clipPath><g clip-path="url(#round)">'
    '<rect width="{width}" height="20" fill="{colour}"/>'
    '<rect width="{split}" height="20" fill="#3d444d"/></g>'
    '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
    '<text x="6" y="14" textLength="{label_width}" lengthAdjust="spacingAndGlyphs">{label}</text>'
    '<text x="{start}" y="14" textLength="{text_width}" lengthAdjust="spacingAndGlyphs">{text}</text>'
    "</g></svg>"
)


class BadgeText(NamedTuple):
    text: str
    colour: str


class Svg(Response):
    media_type = "image/svg+xml"


def badge(label: str, message: BadgeText) -> Svg:
    label_width, text_width = _width(label), _width(message.text)
    split = label_width + 12
    sizes = {"split": split, "start": split + 6, "width": split + text_width + 12}
    drawn = _SVG.format(
        label=label, label_width=label_width, text_width=text_width, **sizes, **message._asdict()
    )
    return Svg(drawn, headers={"Cache-Control": "max-age=300"})


def _width(text: str) -> int:
    """Estimate a text's width in Verdana. The picture stretches the text to it, whatever the font."""
    return round(
        sum(3.7 if letter in " .;,fijlrt()-" else 10.5 if letter in "mw" else 6.8 for letter in text)
    )
