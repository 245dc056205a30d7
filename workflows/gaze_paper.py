#!/usr/bin/env python
"""Every table and figure of the Res-Swin-GE paper, leaving one person out.

usage: gaze_paper.py data=DATASET[,DATASET] [key=value ...]
The paper has MPIIFaceGaze and EYEDIAP. The settings hold for every sweep; read.* for each dataset that takes them.
"""

from typing import Any

import facetasks

OTHER_METHODS = {  # the paper's Table 4, in degrees
    "iTracker": {"MPIIFaceGaze": 7.33, "EYEDIAP": 7.13},
    "RT-Gene": {"MPIIFaceGaze": 4.66, "EYEDIAP": 6.02},
    "FullFace": {"MPIIFaceGaze": 4.93, "EYEDIAP": 6.53},
    "Dilated-Net": {"MPIIFaceGaze": 4.42, "EYEDIAP": 6.19},
    "CA-Net": {"MPIIFaceGaze": 4.27, "EYEDIAP": 5.27},
    "Gaze360": {"MPIIFaceGaze": 4.06, "EYEDIAP": 5.36},
    "GazeTR-Hybrid": {"MPIIFaceGaze": 4.00, "EYEDIAP": 5.17},
    "AFF-Net": {"MPIIFaceGaze": 3.73, "EYEDIAP": 6.41},
    "Res-Swin-GE": {"MPIIFaceGaze": 3.75, "EYEDIAP": 4.78},
}


def main(settings: dict[str, Any]) -> None:
    study = facetasks.Study("gaze-paper", settings)
    datasets = study.datasets("gaze", labels="published")
    windows, people, ablation = (
        [study.sweep(f"paper-gaze-{part}", dataset.settings, name=f"{dataset.name}-{part}") for dataset in datasets]
        for part in ("windows", "people", "ablation")
    )
    study.table("Table 1: window sizes", windows)
    study.figures("Table 1: beside the paper's", windows, "published")
    study.figures("Tables 2 and 3: person by person", people, "per-person")
    study.figures("Figures 5 to 7: over gaze directions", people, "yaw and pitch")
    study.figures("Figures 8 and 9: feature maps", people, "feature maps")
    study.table("Table 4 and Figure 10: other methods", people, published=OTHER_METHODS, plot=True)
    study.table("Table 5: the ablation", ablation)
    study.figures("Table 5: beside the paper's, and what each network costs", ablation, "published", "costs")
    study.run()


if __name__ == "__main__":
    facetasks.run_script(main)
