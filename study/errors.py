"""User-facing errors: one line that names the cause and contains no password."""

import re

_SECRET_PARAMETER = re.compile(r"([?&]\w*(?:password|token|secret)=)[^&]*", re.IGNORECASE)
# In free text, a URL with a password ends at its last "@", which may follow a space. A port
# number or an already masked password shows that it ends before the next space.
_URL_IN_TEXT = re.compile(r"\b[\w+]{1,30}://(?:[^:/\s]*:(?!\d+\b|\*{3}@).*@\S*|\S+)")


class InputError(ValueError):
    """An argument is invalid. Nothing was stored."""


class StudyError(RuntimeError):
    """The study could not continue. The stores are consistent; the same command resumes it."""


def redact_url(url: str) -> str:
    """Return `url` with its password, token and secret query parameters masked.

    It is split at the last "@", so the user name and the password may contain any character.
    """
    scheme, separator, rest = _SECRET_PARAMETER.sub(r"\1***", url).partition("://")
    credentials, at_sign, location = rest.rpartition("@")
    user, colon, _ = credentials.partition(":")
    if at_sign and "/" not in user and (colon or not scheme.startswith("postgresql")):
        rest = f"{user}:***@{location}" if colon else f"***@{location}"
    return scheme + separator + rest


def redact_credentials(text: str) -> str:
    """Return `text`, such as a library's error message, with `redact_url` applied to its URLs."""
    return _URL_IN_TEXT.sub(lambda match: redact_url(match[0]), text)


def get_root_cause_message(error: BaseException) -> str:
    """Return the message of the innermost exception in the chain, on one line and redacted."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return " ".join(redact_credentials(str(error)).split()) or type(error).__name__
