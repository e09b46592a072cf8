"""Hands tensors to the library. One that is not contiguous is copied by PyTorch, which does that best."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import DistBackendError
from torch.utils.dlpack import to_dlpack

from ..team import Team

CopyBack = Callable[[Any], object] | None


def is_plain(tensor: Tensor) -> bool:
    """Whether its memory holds its values, in order."""
    if not tensor.is_cpu:
        raise DistBackendError(
            f"railhead takes only CPU tensors, and this one is on {tensor.device}; "
            'use init_process_group("cpu:railhead,cuda:nccl")'
        )
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def plain(tensor: Tensor) -> Tensor:
    return tensor if is_plain(tensor) else tensor.detach().resolve_conj().resolve_neg().contiguous()


def reading(tensor: Tensor) -> object:
    return to_dlpack(plain(tensor))


def reading_apart(tensor: Tensor, output: Tensor, team: Team | None) -> object:
    """A copy if it overlaps the output, unless the smaller of the two is this rank's block of the larger."""
    memory = plain(tensor)
    small, large = sorted((memory, output), key=Tensor.numel)
    offset = small.data_ptr() - large.data_ptr()
    overlaps = -small.nbytes < offset < large.nbytes and not (team and offset == team.rank * small.nbytes)
    return to_dlpack(memory.detach().clone() if overlaps else memory)


def writing(tensor: Tensor) -> tuple[object, CopyBack]:
    """Memory with the tensor's values, and what to call once it has been written."""
    memory = plain(tensor)
    return to_dlpack(memory), None if memory is tensor else lambda _: _copy([tensor], [memory])


def reading_all(tensors: Sequence[Tensor]) -> object:
    """The tensors, one after another."""
    return to_dlpack(torch.cat([plain(tensor).detach().view(-1) for tensor in _alike(tensors)]))


def writing_all(tensors: Sequence[Tensor]) -> tuple[object, CopyBack]:
    """Room for the tensors, one after another."""
    counts = counts_of(_alike(tensors))
    memory = torch.empty(sum(counts), dtype=tensors[0].dtype, device="cpu")
    return to_dlpack(memory), lambda _: _copy(tensors, memory.split(counts))


def counts_of(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def _alike(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    for tensor in tensors:
        is_plain(tensor)
    if len({tensor.dtype for tensor in tensors}) != 1:
        raise ValueError("a list of tensors must not be empty, and they must have one dtype")
    return tensors


def _copy(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Autograd sees no change, as with any back end. It may run on a thread with other modes."""
    with torch.inference_mode():
        for target, source in zip(targets, sources):
            target.data.copy_(source.view(target.shape))
