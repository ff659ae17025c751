"""Estimates of a policy's value from streamed rows, with their intervals and diagnostics.

The names in `__init__.pyi` are public: each estimator as a function on arrays.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
