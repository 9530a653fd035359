"""The root of every error that prostate-qc raises on purpose."""


class ProstateQCError(Exception):
    """A failure whose message is written for the user and names its cause."""


class UnusableImage(ProstateQCError):
    """Images that cannot be measured. The attempt ends as `cannot_assess` with this code and message."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code
