"""The exceptions that say what kind of ValueError it is."""


class InvalidArgumentError(ValueError):
    """The call is wrong: for instance, shapes differ or a destination is read-only."""

    __module__ = "tailrace"


class UnsupportedError(ValueError):
    """The file or the request is sound, but Tailrace does not handle it."""

    __module__ = "tailrace"


class BadFileError(ValueError):
    """The file is malformed, or has been cut short."""

    __module__ = "tailrace"


class UnsupportedTypeError(UnsupportedError, TypeError):
    """A dtype that no array or no file can hold, or a conversion that is not offered."""


def add_name(error: Exception, name: str) -> None:
    """Makes the message start with the name of the array that it is about."""
    match error.args:
        case (str(message),) if not message.startswith(name):
            error.args = (f"{name}: {message}",)
