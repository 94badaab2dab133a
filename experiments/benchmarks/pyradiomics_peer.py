"""pyradiomics' side of a comparison. It runs in that tool's own environment, which needs an older Python.

Each line on standard input is a JSON object with ``arrays``, an .npz file of ``image`` and ``mask``, and ``settings``.
The answer is a line with the features and the seconds that they took.
"""

import json
import logging
import sys
import time

import numpy as np
import radiomics
import SimpleITK
from radiomics import glcm, imageoperations

radiomics.setVerbosity(logging.ERROR)
for line in sys.stdin:
    request = json.loads(line)
    image, mask = (SimpleITK.GetImageFromArray(np.load(request["arrays"])[name]) for name in ("image", "mask"))
    start = time.perf_counter()
    if request.get("crop"):  # as its extractor does first
        image, mask = imageoperations.cropToTumorMask(image, mask, imageoperations.checkMask(image, mask)[0])
    features = glcm.RadiomicsGLCM(image, mask, **request["settings"]).execute()
    seconds = time.perf_counter() - start
    values = {name: float(value) for name, value in features.items()}
    print(json.dumps({"seconds": seconds, "features": values, "version": radiomics.__version__}), flush=True)
