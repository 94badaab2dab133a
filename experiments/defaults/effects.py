"""Print the effect of each change in screen.yaml: the mean score of the runs that have it, minus that of the rest.

python experiments/defaults/effects.py runs/defaults-screen/runs.csv
"""

import csv
import sys
from pathlib import Path
from statistics import fmean

with Path(sys.argv[1]).open(encoding="utf-8") as file:
    runs = [(row["variant"].split(", "), 100 * float(row["mean_iou_by_image"])) for row in csv.DictReader(file)]
for change in sorted({change for changes, _ in runs for change in changes} - {"start"}):
    having, lacking = (fmean(score for own, score in runs if (change in own) == wanted) for wanted in (True, False))
    print(f"{change}: {having - lacking:+.1f}")
