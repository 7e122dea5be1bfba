"""The errors that a user can mend. The command line prints their message and no traceback."""


class PhasefitError(ValueError):
    """Base of every error that phasefit raises on purpose."""


class InputError(PhasefitError):
    """A file, array or argument that cannot be used as given."""


class FormatError(PhasefitError):
    """Something that phasefit stored is damaged, of another kind or of a newer format."""


class DeviceError(PhasefitError):
    """The device asked for is absent, too small or failed."""


class TranslationError(PhasefitError):
    """Python code that cannot be turned into a parallel kernel."""

    def __init__(self, file: str, line: int, reason: str, remedy: str) -> None:
        super().__init__(file, line, reason, remedy)
        self.file, self.line, self.reason, self.remedy = file, line, reason, remedy

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}. {self.remedy}"
