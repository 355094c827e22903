"""The exception that this package raises for invalid input."""


class DataError(ValueError):
    """The data cannot be used as given. The message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))
