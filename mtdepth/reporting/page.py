"""Sections as HTML that loads nothing. Every name is escaped, and every chart is an image."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

import cv2
import jinja2
import numpy as np

from mtdepth import __version__
from mtdepth.reporting.sections import Section


def render(sections: Mapping[str, Section], about: Mapping[str, Any] | None = None) -> str:
    """A whole page `about` a dataset, or without that only its sections, for a notebook."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mtdepth.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": _svg_address, "jpeg": _jpeg_address}
    template = environment.get_template("page.html" if about else "sections.html")
    return template.render(sections=sections, about=about, version=__version__)


def _svg_address(text: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(text.encode()).decode()}"


def _jpeg_address(pixels: np.ndarray) -> str:
    _, data = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"
