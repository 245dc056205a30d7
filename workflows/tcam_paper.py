#!/usr/bin/env python
"""Every table and figure of the TCAM paper: trained on all the training faces, and scored on the test faces.

usage: tcam_paper.py data=DATASET[,DATASET...] [key=value ...]
The paper has WFLW, COFW and 300W. The settings hold for every sweep; read.* for each dataset that takes them.
"""

from typing import Any

import facetasks

# Inter-ocular NME in percent, measured in the photo as ours is. PIPNet's and TCAM's are not, and have their own table.
OTHER_METHODS = {"HRNetV2-W18": {"WFLW": 4.60, "COFW": 3.45, "300W": 3.34}}  # from its authors' README


def main(settings: dict[str, Any]) -> None:
    study = facetasks.Study("tcam-paper", {"search.score_on": "test", "search.seeds": 3} | settings)
    datasets = study.datasets("landmarks", labels="published")
    spaces = {"main": "paper-tcam"} | {part: f"paper-tcam-{part}" for part in ("branches", "order", "local")}
    full, branches, order, local = (
        [study.sweep(space, dataset.settings, name=f"{dataset.name}-{part}") for dataset in datasets]
        for part, space in spaces.items()
    )
    study.table("Tables 2 to 4: beside other methods", full, published=OTHER_METHODS)
    study.figures("Tables 2 to 4: in full", full, "published", "scores", "per-subset")
    study.figures("Figures 4 to 7: faces and error curves", full, "faces by subset", "best and worst", "CED")
    study.figures("Table 5: each branch, by subset", branches, "per-subset")
    study.table("Table 6: serial and parallel", order)
    study.table("Table 7: each branch", branches)
    study.figures("Figures 1 and 8: each branch, on the same faces", branches, "same faces", "costs")
    study.table("Table 8: the local branch", local)
    study.figures("Table 8 and Figure 9: by subset, and on the same faces", local, "per-subset", "same faces")
    study.run()


if __name__ == "__main__":
    facetasks.run_script(main)
