"""Stands in for RETURNN's root folder. The modules of an installed RETURNN stay importable."""

import pkgutil

__path__ = pkgutil.extend_path(__path__, __name__)
