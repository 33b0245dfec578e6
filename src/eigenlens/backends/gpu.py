"""Host data streamed through a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import EigenlensError, InputTypeError
from ..matrix.block import Block
from ..matrix.dense import as_array
from ..matrix.source import Source
from ..matrix.stream import Stream
from ..matrix.threads import ahead, spans
from .device import ArrayDevice, DeviceBlock

SENT_AS_THEY_ARE = ("f2", "f4", "f8", "u1", "i1", "i2", "i4", "i8")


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
    """Host data, sent to the device a block at a time. Each block is copied while the one before is worked on."""
    device = torch_device(name)
    import torch

    side = torch.cuda.Stream(device) if device.type == "cuda" else None

    def send(block: Block) -> DeviceBlock:
        if not block.is_dense:
            raise InputTypeError("Sparse data is not sent to a device. Leave device unset, or pass dense rows.")
        values = as_array(block)
        values = values if values.dtype.str[1:] in SENT_AS_THEY_ARE else values.astype(float)
        kind = torch.from_numpy(np.empty(0, values.dtype.newbyteorder("="))).dtype
        tensor = torch.empty(values.shape, dtype=kind, device="cpu", pin_memory=side is not None)
        tensor.numpy()[...] = values
        if side is None:
            tensor = tensor.to(device)
        else:
            with torch.cuda.stream(side):
                tensor = tensor.to(device, non_blocking=True)
            side.synchronize()
        sent = DeviceBlock(tensor, block.weights, block.first_row)
        sent.spacing, sent.contract, sent.first_column = block.spacing, block.contract, block.first_column
        return sent

    def read() -> Iterator[Block]:
        height = max(16, DeviceBlock.tile_cells // source.n_columns)
        pieces = (block[span] for block in source.blocks() for span in spans(block.shape[0], height))
        return map(in_use, ahead(map(send, pieces)))

    def read_columns() -> Iterator[Block]:
        blocks: list[Block] = source.reduce_columns(lambda block: [block])
        width = max(16, DeviceBlock.tile_cells // blocks[0].shape[0])
        pieces = (block[:, span] for block in blocks for span in spans(block.shape[1], width))
        return map(in_use, ahead(map(send, pieces)))

    def in_use(block: DeviceBlock) -> DeviceBlock:
        if side is not None:  # so that its memory is not reused before the work on it is done
            block.values.record_stream(torch.cuda.current_stream(device))
        return block

    by_columns = read_columns if source.is_in_memory else None
    streamed = Stream(read, source.n_columns, source.contract, by_columns, source.n_rows)
    streamed.device, streamed.largest_square = ArrayDevice.of(torch.empty(0, device=device)), 8192
    return streamed
