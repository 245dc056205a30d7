#!/usr/bin/env python
"""Cross-dataset evaluation: train on each dataset, and score on each of the others.

usage: cross_dataset.py data=DATASET,DATASET[,...] [space=SPACE] [key=value ...]
It trains the base values of the space, which is `gaze` or `landmarks` unless given, with search.seeds=3 unless given.
Every model is scored at its last epoch, so nothing is chosen on a target.
"""

from itertools import permutations
from typing import Any

import facetasks


def main(settings: dict[str, Any]) -> None:
    space = settings.pop("space", None)
    study = facetasks.Study("cross-dataset", {"search.seeds": 3} | settings)
    datasets = study.datasets(labels="alike")
    if len(datasets) < 2:
        raise facetasks.UserError("Give at least two datasets: data=PATH,PATH")
    scores = []
    for seed in study.seeds:
        models = {
            source.name: study.train(
                space or source.task, source.settings | {"search.seeds": [seed]}, name=f"{source.name}-seed{seed}"
            )
            for source in datasets
        }
        for source, target in permutations(datasets, 2):
            name = f"{source.name}-seed{seed}-on-{target.name}"
            scores.append(study.evaluate(models[source.name], target.settings, name=name))
    study.table("Across datasets", scores)
    study.run()


if __name__ == "__main__":
    facetasks.run_script(main)
