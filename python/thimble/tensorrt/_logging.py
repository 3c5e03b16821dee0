"""Loggers, and TensorRT's way of failing: log an error, and return None or False."""

from __future__ import annotations

import enum
import functools
import logging
import sys
import time
from typing import Any, Callable, TypeVar, cast

from .._errors import BY_STATUS, Error
from .._library import Log
from ._core import runtime
from ._enums import ErrorCodeTRT
from ._interfaces import IErrorRecorder
from ._values import Scoped, Strict

Method = TypeVar("Method", bound=Callable[..., Any])

_SEVERITY_LETTERS = "FEWIV"


class ILogger(Scoped):
    class Severity(enum.IntEnum):
        INTERNAL_ERROR = 0
        ERROR = 1
        WARNING = 2
        INFO = 3
        VERBOSE = 4

    INTERNAL_ERROR = Severity.INTERNAL_ERROR
    ERROR = Severity.ERROR
    WARNING = Severity.WARNING
    INFO = Severity.INFO
    VERBOSE = Severity.VERBOSE

    def log(self, severity: Severity, msg: str) -> None:
        raise NotImplementedError("a subclass of ILogger must define log")


class Logger(ILogger):
    def __init__(self, min_severity: ILogger.Severity = ILogger.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: ILogger.Severity, msg: str) -> None:
        if severity <= self.min_severity:
            now = time.strftime("%m/%d/%Y-%H:%M:%S")
            print(f"[{now}] [Thimble] [{_SEVERITY_LETTERS[severity]}] {msg}", file=sys.stderr)


_SEVERITIES = {
    logging.WARNING: ILogger.WARNING,
    logging.INFO: ILogger.INFO,
    logging.DEBUG: ILogger.VERBOSE,
}


def log_to(logger: ILogger) -> Log:
    return lambda level, message: logger.log(_SEVERITIES[level], message)


class Reporting(Strict):
    """An object that can be given an error recorder."""

    error_recorder: IErrorRecorder | None = None
    _logger: ILogger

    def _report_like(self, maker: Reporting) -> None:
        self._logger = maker._logger
        self.error_recorder = maker.error_recorder


def _report(source: Any, message: str, error: Error) -> None:
    recorder = getattr(source, "error_recorder", None)
    if recorder is None:
        source._logger.log(ILogger.ERROR, message)
    else:
        status = next((key for key, kind in BY_STATUS.items() if kind is type(error)), -1)
        recorder.report_error(ErrorCodeTRT(runtime().thimble_trt_error_code(status)), message)


def logs_errors(failure: object) -> Callable[[Method], Method]:
    """Makes a method report Thimble's errors as its object does, and return `failure`."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def wrapper(self: Any, *arguments: Any, **keywords: Any) -> Any:
            try:
                return method(self, *arguments, **keywords)
            except Error as error:
                _report(self, f"{method.__name__}: {error}", error)
                return failure

        return cast(Method, wrapper)

    return decorate
