"""The back end "railhead" for torch.distributed, on CPU tensors.

    torch.distributed.init_process_group("railhead")

PyTorch finds it by itself once the package is installed. Importing this module also registers it.
"""

import torch
import torch.distributed as dist

import _railhead_torch_hook

if torch.__version__ < "2.14":  # PyTorch's versions compare by their numbers
    raise ImportError(f"railhead.torch needs PyTorch 2.14 or later, and this is {torch.__version__}")

from .backend import RailheadBackend  # noqa: E402
from .elastic import ElasticDDP  # noqa: E402
from .groups import create_backend  # noqa: E402

__all__ = ["ElasticDDP", "RailheadBackend", "register"]


def register() -> None:
    """Register the back end. It takes CUDA tensors too, but only to say what to use for them."""
    dist.Backend.register_backend("railhead", create_backend, extended_api=True, devices=["cpu", "cuda"])
    _railhead_torch_hook.install()


register()
