"""What has to happen before PyTorch looks for a back end.

`import torch` runs install() wherever Railhead is installed. So this is a module of its own, and loads
Railhead only once it is wanted.
"""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlparse

RAILHEAD_LAUNCHERS = "RAILHEAD_RANK", "RAILHEAD_CONFIG", "PMIX_RANK", "PMI_RANK"
_installed = False


def _would_fail(url: str) -> bool:
    """Whether PyTorch's own env:// lacks a variable. The URL has any rank or size that the program gave."""
    given = {name.upper() for name in parse_qs(urlparse(url).query)}
    return not all(
        os.environ.get(name) or name in given for name in ("MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE")
    )


def install() -> None:
    """Lets env:// work under launchers that do not set its variables, and honours RAILHEAD_AS_GLOO."""
    global _installed
    import torch.distributed

    if _installed or not torch.distributed.is_available():
        return
    _installed = True
    from torch.distributed.rendezvous import _rendezvous_handlers

    usual = _rendezvous_handlers["env"]

    def rendezvous(url: str, **options: Any) -> Iterator[Any]:
        if _would_fail(url) and any(map(os.environ.get, (*RAILHEAD_LAUNCHERS, "SLURM_STEP_NODELIST"))):
            from railhead.torch.rendezvous import by_launcher

            return by_launcher(url, **options)
        return usual(url, **options)

    _rendezvous_handlers["env"] = rendezvous
    if os.environ.get("RAILHEAD_AS_GLOO") == "1":
        torch.distributed.Backend.register_backend(
            "gloo", _create, extended_api=True, devices=["cpu", "cuda"]
        )


def _create(options: Any, own_options: object) -> Any:
    from railhead.torch.groups import create_backend

    return create_backend(options, own_options)
