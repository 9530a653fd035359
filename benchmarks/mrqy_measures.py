"""MRQy's measures of each NumPy file whose path comes on standard input, as a line of JSON for each.

It runs under the Python of MRQy's own environment, and so imports nothing of the product.
"""

import json
import sys

import numpy as np
from mrqy import QCF

MEASURES = {
    "MEAN": QCF.mean,
    "RNG": QCF.rang,
    "VAR": QCF.variance,
    "CV": QCF.percent_coefficient_variation,
    "CPP": QCF.contrast_per_pixle,
    "PSNR": QCF.fpsnr,
    "SNR1": QCF.snr1,
    "SNR2": QCF.snr2,
    "SNR3": QCF.snr3,
    "SNR4": QCF.snr4,
    "CNR": QCF.cnr,
    "CVP": QCF.cvp,
    "CJV": QCF.cjv,
    "EFC": QCF.efc,
    "FBER": QCF.fber,
}

for line in sys.stdin:
    parts = [QCF.foreground(image, "", None, 0) for image in np.load(line.strip())]
    means = {
        name: np.ma.masked_invalid([measure(*each) for each in parts]).mean()
        for name, measure in MEASURES.items()
    }
    print(json.dumps({name: float(np.ma.filled(mean, 0)) for name, mean in means.items()}), flush=True)
