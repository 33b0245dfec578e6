"""Rows on a GPU: an array that lives there, or host rows streamed through it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...errors import EigenlensError, InputTypeError
from ..blocks.base import Block
from ..blocks.dense import DenseBlock
from ..blocks.device import DeviceBlock, Home
from ..threads import ahead, spans
from ..types import Native
from .array import ArraySource
from .base import Merged, RowFunction, Source
from .stream import StreamSource


class DeviceSource(ArraySource):
    block: DeviceBlock

    def working(self) -> Any:
        return self.block.home.working()

    def reduce(self, function: Callable[[Block], Merged]) -> Merged:
        with self.working():
            return function(self.block)

    def mapped(self, change: Callable[[Block], Block]) -> Source:
        with self.working():
            block = change(self.block)
        return DeviceSource(block) if isinstance(block, DeviceBlock) else ArraySource(block)

    def apply(self, function: RowFunction, width: int, dtype: np.dtype[Any]) -> Native:
        with self.working():
            return self.block.joined(
                [self.block.narrowed(function(piece, None)) for _, piece in self.block.pieces(width)]
            )


class _Streamed(StreamSource):
    home: Home

    def reduce(self, function: Callable[[Block], Merged]) -> Merged:
        with self.home.working():
            return super().reduce(function)

    def apply(self, function: RowFunction, width: int, dtype: np.dtype[Any]) -> Native:
        with self.home.working():
            return super().apply(function, width, dtype)


def torch_device(name: str) -> Any:
    try:
        import torch
    except ImportError:
        raise EigenlensError(
            f"device={name!r} needs PyTorch, which is not installed. Install it, or leave device unset."
        ) from None
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise EigenlensError(
            f"PyTorch cannot use the device {name!r} ({cause}). Name one that it has, or leave device unset."
        ) from None


def on_device(source: Source, name: str) -> Source:
    """Host rows, sent to the device a block at a time. Each block is copied while the one before is worked on."""
    device = torch_device(name)
    import torch

    side = torch.cuda.Stream(device) if device.type == "cuda" else None

    def send(block: Block) -> DeviceBlock:
        if not isinstance(block, DenseBlock):
            raise InputTypeError("Sparse data is not sent to a device. Leave device unset, or pass dense rows.")
        values = block.values
        plain = isinstance(values, np.ndarray) and values.dtype.str[1:] in (
            "f2",
            "f4",
            "f8",
            "u1",
            "i1",
            "i2",
            "i4",
            "i8",
        )
        values = values if plain else block.to_numpy()
        kind = torch.from_numpy(np.empty(0, values.dtype.newbyteorder("="))).dtype
        tensor = torch.empty(values.shape, dtype=kind, pin_memory=side is not None)
        tensor.numpy()[...] = values
        if side is None:
            tensor = tensor.to(device)
        else:
            with torch.cuda.stream(side):
                tensor = tensor.to(device, non_blocking=True)
            side.synchronize()
        sent = DeviceBlock(tensor, block.weights, block.first_row)
        sent.spacing, sent.contract = block.spacing, block.contract
        return sent

    def read() -> Iterator[Block]:
        rows = max(16, DeviceBlock.tile_cells // source.n_columns)
        pieces = (block.rows(span) for block in source.blocks() for span in spans(block.shape[0], rows))
        return map(in_use, ahead(map(send, pieces)))

    def in_use(block: DeviceBlock) -> DeviceBlock:
        if side is not None:  # so that its memory is not reused before the work on it is done
            block.values.record_stream(torch.cuda.current_stream(device))
        return block

    streamed = _Streamed(read, source.n_columns, source.contract)
    streamed.home, streamed.widest_scatter = Home.of(torch.empty(0, device=device)), 8192
    return streamed
