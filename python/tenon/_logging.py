"""Gives the runtimes' messages to the logger "tenon"."""

import logging
import sys

LOGGER = logging.getLogger("tenon")
#: By the runtime's numbers.
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)


def emit(number: int, configured: int, message: str) -> None:
    """A `log_level` below "warning" counts even if the logger's own level is higher, since someone has asked for it."""
    level = _LEVELS[number]
    if not LOGGER.isEnabledFor(level) and not (configured <= number and level < logging.WARNING):
        return
    if LOGGER.hasHandlers():
        LOGGER.handle(LOGGER.makeRecord(LOGGER.name, level, __file__, 0, message, (), None))
    elif sys.stderr is not None:
        sys.stderr.write(f"tenon: {logging.getLevelName(level).lower()}: {message}\n")
