"""The category of this package's warnings."""


class PreprocessingWarning(UserWarning):
    """Something is valid, but probably not what was meant."""
