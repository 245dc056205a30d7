"""A store's crops on a device."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from facetasks.activity import activity
from facetasks.data.store import Rows, Store

RESIDENT_SHARE = 0.35  # of a worker's GPU memory; the rest is for training


class Loader:
    """Keeps the whole store on the GPU when it fits, and else reads batches from the mapped file."""

    def __init__(self, store: Store, device: torch.device, gpu_share: float = 1.0) -> None:
        self.store, self.device = store, device
        self.box_share = store.manifest.box_share
        self.resident: Tensor | None = None
        if device.type == "cuda":
            free, total = torch.cuda.mem_get_info(device)
            if sum(chunk.nbytes for chunk in store.chunks) <= RESIDENT_SHARE * min(free, total * gpu_share):
                self.make_resident()

    def make_resident(self) -> None:
        chunks = self.store.chunks
        shape = (len(self.store.labels), *chunks[0].shape[1:])
        self.resident = torch.empty(shape, dtype=torch.uint8, device=self.device)
        for part, chunk in zip(self.resident.split(len(chunks[0])), chunks, strict=True):
            part.copy_(torch.from_numpy(chunk.copy()))

    def batches(self, batches: list[Rows]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch's row numbers and uint8 crops. Only the first waits for the device."""
        on_device = torch.from_numpy(np.concatenate(batches)).to(self.device).split([len(b) for b in batches])
        for rows, index in zip(batches, on_device, strict=True):
            yield index, self._read(rows) if self.resident is None else self.resident[index]
            activity.advance()

    def _read(self, rows: Rows) -> Tensor:
        side = self.store.manifest.side
        crops = torch.empty(len(rows), side, side, 3, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        self.store.images(rows, out=crops.numpy())
        return crops.to(self.device, non_blocking=True)
