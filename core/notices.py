"""Tells the user something that changes no result, such as which encoding a file was read in."""

import logging

LOGGER = logging.getLogger("twingym.notices")


def notice(text: str) -> None:
    """Log a warning. The command line repeats it in the command's summary."""
    LOGGER.warning("%s", text)
