"""The package's exception types, and the exit status that a command gives for each."""


class InputError(ValueError):
    """A file, an option or a background is invalid or unsupported (exit status 2)."""


class ComputationError(RuntimeError):
    """A computation on valid input failed (exit status 1)."""


class AccuracyError(ComputationError):
    """The solver could not confirm its tolerance (exit status 1)."""


class OutputError(OSError):
    """A result could not be written to its output path (exit status 1)."""
