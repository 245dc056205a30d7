import numpy as np
import torch

from facetasks.data.loader import Loader


def test_resident_and_mapped_batches_are_the_same_rows(gaze_store):
    batches = [np.array([143, 0, 128, 127]), np.array([5])]
    whole = np.concatenate(gaze_store.chunks)
    mapped, resident = Loader(gaze_store, torch.device("cpu")), Loader(gaze_store, torch.device("cpu"))
    resident.make_resident()
    for loader in (mapped, resident):
        for wanted, (rows, crops) in zip(batches, loader.batches(batches), strict=True):
            assert rows.tolist() == wanted.tolist()
            assert np.array_equal(crops, whole[wanted])
