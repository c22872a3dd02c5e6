"""The exception for invalid input."""

from string.templatelib import Template

from qoelab.core.messages import Message


class InputError(ValueError):
    """A file, table or argument is invalid. The message names the location and the fix.

    Attributes
    ----------
    message : str
        The text of the error.
    parameters : dict
        The parameters that the message refers to, each with the value that it recommends, or None.
    """

    def __init__(self, message: str | Template) -> None:
        self.message = Message(message)
        super().__init__(self.message)

    @property
    def parameters(self) -> dict[str, object]:
        """The parameters that the message refers to, each with the value that it recommends, or None."""
        return {option.name: option.value for option in self.message.options}
