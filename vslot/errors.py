import logging


class VslotError(Exception):
    """An error that the user can correct. Its one-line message names the file or option and the cause."""


def log_warning(message: str) -> None:
    """For a job that returns no list of warnings. Python prints it to stderr unless logging is configured."""
    logging.getLogger("vslot").warning(message)
