"""Fermion spectral functions of holographic black holes, and the black hole back from a spectrum.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that importing
the package is fast and changes no setting.
"""

import lazy_loader

from holofermi.io.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
