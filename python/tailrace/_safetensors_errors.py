"""The errors of `safe_open` for a program that has imported safetensors, and may catch its error.

Each is the error that Tailrace would raise otherwise, and a SafetensorError too.
"""

# mypy: disable-error-code="import-not-found, misc, unused-ignore"

import builtins

from safetensors import SafetensorError

from tailrace import _errors


class BadFileError(_errors.BadFileError, SafetensorError):
    pass


class InvalidArgumentError(_errors.InvalidArgumentError, SafetensorError):
    pass


class UnsupportedError(_errors.UnsupportedError, SafetensorError):
    pass


class KeyError(builtins.KeyError, SafetensorError):
    pass


class IndexError(builtins.IndexError, SafetensorError):
    pass
