"""The service's log: one JSON object per line, on stderr."""

import datetime
import logging
import traceback
from typing import Any

import orjson


class JsonLines(logging.Formatter):
    """For an exception it logs the class and the stack. It leaves out the message, which may quote a request."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.datetime.fromtimestamp(record.created, datetime.UTC),
            "level": record.levelname.lower(),
            "process": record.process,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info and record.exc_info[0]:
            frames = traceback.extract_tb(record.exc_info[2])
            line |= {"error": record.exc_info[0].__name__, "at": [f"{each.filename}:{each.lineno}" for each in frames]}
        return orjson.dumps(line).decode()


def log_settings(every_request: bool) -> dict[str, Any]:
    """Return settings for `logging.config.dictConfig`. Without `every_request`, only failed ones are logged."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonLines}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "loggers": {
            "fidstore": {"handlers": ["stderr"], "level": "INFO" if every_request else "WARNING"},
            "fidstore.learner": {"level": "INFO"},
            "uvicorn": {"handlers": ["stderr"], "level": "WARNING"},
        },
    }
