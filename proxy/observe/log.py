"""Writes the server's log on a thread, so that a slow terminal or a full pipe delays no caller."""

import contextlib
import json
import logging
import os
import queue
import threading
from collections import Counter
from collections.abc import Iterator

import orjson

from proxy.observe.activity import SETTLED, Report
from proxy.util.units import counted, format_moment, now_ms, printable, show_usd, usd
from storage.records import Event

LINES_PER_FLUSH = 20
"""In the text format. Nobody can read more, so the rest are counted."""
QUEUED_WRITES = 64
STDOUT, STDERR = 1, 2


def _describe_usage(event: Event) -> str:
    tokens, cost, tokens_known, cost_known = event.usage[:4]
    figures = (
        [f"{tokens:,} tokens"] if tokens_known else [] if event.outcome == SETTLED else ["unknown tokens"]
    )
    figures += [show_usd(cost)] if cost_known else []
    spending = f"{'spent' if event.outcome else 'saved'} {', '.join(figures)}"
    if not (reused := event.inputs_reused):
        return spending
    reuse = f"reused {counted(reused, 'input')}"
    return f"{spending}, {reuse}" if any(event.usage) or event.outcome else reuse


def _text_line(report: Report) -> str:
    result, decision, event = report.result, report.decision, report.event
    parts = [f"{result:<7}"]
    if subject := decision or event:
        parts += [subject.signature[:12], subject.labels.intent, subject.labels.model or "-"]
    if event:
        parts.append(_describe_usage(event))
    outcome = event.outcome if event and result != SETTLED else None
    notes = [f"status {report.status}" if report.status != 200 else None, report.reason, outcome]
    if any(notes):
        parts.append(f"({', '.join(note for note in notes if note)})")
    if decision:
        parts.append(f"{report.seconds * 1000:,.1f} ms")
    return printable("  ".join(parts))


def _ascii_json(fields: dict[str, object]) -> bytes:
    """Write a line of JSON. orjson is the quicker, but leaves in what steers a terminal or ends a line."""
    line = orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)
    return line if line.isascii() else json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def _json_line(report: Report, time: str) -> bytes:
    result, decision, event = report.result, report.decision, report.event
    line: dict[str, object] = {"time": time, "result": result, "status": report.status}
    if report.reason:
        line["reason"] = printable(report.reason)
    if subject := decision or event:
        _, intent, model, session, route, caller = subject.labels[:6]
        line.update(signature=subject.signature, intent=intent, model=model, session=session)
        line.update(route=route, caller=caller, ms=round(report.seconds * 1000, 3))
    if event:
        line.update(tokens=event.usage.tokens, costUsd=usd(event.usage.cost_nano_usd), outcome=event.outcome)
        if event.outcome:
            line["costKnown"] = event.usage.cost_known
        if event.inputs_reused:
            line["inputsReused"] = event.inputs_reused
    return _ascii_json(line)


class Log(logging.Handler):
    """Requests go to standard output, and warnings to standard error."""

    def __init__(self, log_format: str) -> None:
        super().__init__(logging.WARNING)
        self._json = log_format == "json"
        self._queue: queue.Queue[tuple[int, bytes] | None] = queue.Queue(QUEUED_WRITES)

    def write_reports(self, reports: list[Report]) -> None:
        time = format_moment(now_ms())
        if self._json:
            return self._write(STDOUT, b"".join(_json_line(report, time) for report in reports))
        lines = [_text_line(report) for report in reports[:LINES_PER_FLUSH]]
        if rest := Counter([report.result for report in reports[LINES_PER_FLUSH:]]):
            lines.append("and more: " + ", ".join(f"{count:,} {result}" for result, count in rest.items()))
        return self._write(STDOUT, "".join(f"{time}  {line}\n" for line in lines).encode())

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        if error and type(error).__module__ == "aiohttp.http_exceptions":
            # A caller's malformed HTTP. The error quotes the line at fault, which may hold a credential.
            message = f"a caller sent malformed HTTP ({type(error).__name__})"
        else:
            message = self.format(record) if error else printable(record.getMessage())
        time, level = format_moment(now_ms()), record.levelname.lower()
        if self._json:
            text = message.encode(errors="backslashreplace").decode()
            self._write(STDERR, _ascii_json({"time": time, "level": level, "message": text}))
        else:
            self._write(STDERR, f"{time}  {level}  {message}\n".encode(errors="backslashreplace"))

    def _write(self, descriptor: int, text: bytes) -> None:
        with contextlib.suppress(queue.Full):
            self._queue.put_nowait((descriptor, text))

    def _drain(self) -> None:
        # Not through sys.stdout: a thread stuck in its lock would break the interpreter's exit.
        while item := self._queue.get():
            descriptor, text = item
            with contextlib.suppress(OSError):
                while text:
                    text = text[os.write(descriptor, text) :]

    @contextlib.contextmanager
    def writing(self) -> Iterator["Log"]:
        thread = threading.Thread(target=self._drain, name="runic-log", daemon=True)
        thread.start()
        logging.root.addHandler(self)
        try:
            yield self
        finally:
            logging.root.removeHandler(self)
            with contextlib.suppress(queue.Full):
                self._queue.put_nowait(None)
            thread.join(1)
