"""The one exception that is meant for a user's eyes."""


class MillsideError(Exception):
    """Something that the user can put right. The message names the cause and is shown as it is."""
