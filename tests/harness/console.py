"""What a console does to series besides making them: it stamps them by its clock, and derives others."""

from datetime import datetime


def stamped(series, at):
    for image in series:
        image.SeriesDate = image.AcquisitionDate = f"{at:%Y%m%d}"
        image.SeriesTime = image.AcquisitionTime = f"{at:%H%M%S.%f}"
    return series


def derived(series):
    """A few of the images as a subtraction that was made just now."""
    for image in series:
        image.ImageType, image.SeriesDescription = ["DERIVED", "SECONDARY", "SUB"], "Subtraction"
    return stamped(series[:4], datetime.now())
