"""What the readers take, and how they refuse the rest. Each limit lies well above what real exams bring."""

from pydicom import uid

from prostate_qc.errors import ProstateQCError

MAX_OBJECT_BYTES = 1 << 30  # as sent, and again once its pixels are decoded
MAX_FRAMES = 10_000
MAX_ITEMS = 300_000  # in all the sequences of one object
MAX_MATRIX = 4096
MAX_IMAGES_PER_STUDY = 30_000
MAX_SLICES = 2048
MAX_VOXELS = 1 << 28  # of one T2 or one diffusion attempt, as loaded

MR_CLASSES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)

# In order of preference. Explicit VR comes first because it keeps the types of private attributes.
TRANSFER_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.ExplicitVRBigEndian,
    uid.JPEG2000,
    uid.JPEGLSNearLossless,
)

OUT_OF_RESOURCES = 0xA700
CANNOT_UNDERSTAND = 0xC000


class Refused(ProstateQCError):
    """An object that is not kept. `status` answers its C-STORE; the message names no patient."""

    def __init__(self, status: int, code: str, text: str) -> None:
        super().__init__(text)
        self.status = status
        self.code = code


def check_limit(count: float, limit: int, what: str) -> None:
    """Refuse an object that has more of `what` than the limit."""
    if count > limit:
        raise Refused(OUT_OF_RESOURCES, "over_limit", f"{count:,.0f} {what} exceed the limit of {limit:,}.")
