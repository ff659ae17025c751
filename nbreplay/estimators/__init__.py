"""Estimates of a policy's value from streamed rows, with their intervals and diagnostics.

The names in `__init__.pyi` are public: each estimator as a function on arrays. Each array has an
entry per row:

- `reward` is r.
- `weight` is w, the policy's probability of the logged action over the logger's.
- `predicted` is q, a reward model's prediction for the logged action, made out of sample.
- `direct` is d, that model's prediction averaged over the policy's actions.

Each function returns an `Estimate`. It also takes the keywords `reward_range`, `users` (each row's
user) and `size` (how many events a row of a down-sampled log stands for).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
