"""Run MRQy's steps on each folder of one DICOM series, and print how many seconds that took.

python mrqy_series.py OUT FOLDER...

It runs under the Python of MRQy's own environment, and so imports nothing of the product. MRQy is spared its
start-up, and its t-SNE and UMAP.
"""

import sys
import time
from argparse import Namespace
from pathlib import Path
from types import ModuleType

import pydicom

sys.modules["umap"] = ModuleType("umap")  # importing it compiles for half a minute
from mrqy import QC, QCF  # noqa: E402

pydicom.read_file = pydicom.dcmread  # its name before pydicom 3
vars(QC).update(
    args=Namespace(t=0), folders_flag="True", save_masks_flag="False", sample_size=1, middle_size=100
)

out, *folders = sys.argv[1:]
started = time.perf_counter()
for number, folder in enumerate(folders):
    volume = QC.volume_dicom(sorted(map(str, Path(folder).iterdir())), str(number))
    QCF.BaseVolume_dicom(out, volume, number + 1, QC.saveThumbnails_dicom(volume, out), 1, "False")
print(time.perf_counter() - started)
