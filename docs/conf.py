"""Sphinx's settings; `make docs` builds the manual with its reference."""

from pycox_isf import __version__ as version  # noqa: F401

project = "pycox_isf"
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
templates_path = ["templates"]
exclude_patterns = ["templates"]
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_preserve_defaults = True
