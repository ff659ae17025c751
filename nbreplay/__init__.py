"""What would this bandit policy have earned on my logs, and how sure is that?

The names in `__all__`, here and in `nbreplay.estimators` and `nbreplay.testing`, are the public
interface. Those here are listed in `__init__.pyi`. They load on first use, so that
`nbreplay --help` imports no numerical library.
"""

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("estimators", "testing")]
