"""Showing other people's text on a terminal or in a log, as text."""

import logging
import os

# syslog's levels, which journald reads from the start of a line.
_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


def plain(text: str) -> str:
    """One line, with escapes and other control characters spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line = plain(record.message)
        if "JOURNAL_STREAM" in os.environ:  # journald adds the time itself
            return f"<{_PRIORITIES.get(record.levelno, 3)}>{line}"
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower():7} {line}"


def log_to_stderr(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=level, handlers=[handler])
