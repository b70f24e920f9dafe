"""Hears a PyTorch optimiser's steps, without importing PyTorch before the script does."""

import sys
from collections.abc import Callable


class _Listener:
    """An import hook that finds nothing. It only waits for the optimisers' module."""

    def __init__(self, on_step: Callable[[], None]) -> None:
        self._on_step = on_step
        self._is_waiting = True

    def find_spec(self, *_: object, **__: object) -> None:
        if not self._is_waiting:
            return
        module = sys.modules.get("torch.optim.optimizer")
        if register := getattr(module, "register_optimizer_step_post_hook", None):
            self._is_waiting = False
            register(lambda *_: self._on_step())


def after_each_optimizer_step(on_step: Callable[[], None]) -> None:
    sys.meta_path.insert(0, _Listener(on_step))
