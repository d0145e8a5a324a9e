"""Numbers and times as people write them in a table."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from dateutil import parser

_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d))?")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")
_EITHER = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")  # 1,200 is a decimal to some and a thousand to others
_GROUPING = re.compile(r"(?<=\d)[ '’](?=\d{3}\b)")
_SPREADSHEET_EPOCH, _SERIALS_FROM = datetime(1899, 12, 30), 20_000  # no stay lasts that many hours


class Numbers:
    """Reads by the decimal `mark`, and notes whether the table's other numbers contradict it."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self._shown: set[str] = set()
        self._doubtful: dict[str, str] = {}
        self.read = lru_cache(100_000)(self._parse)

    def right_mark(self) -> str:
        if not self._doubtful or (not self._shown and "," not in self._doubtful):
            return self.mark
        if len(self._shown) != 1:
            example = self._doubtful.get(",") or self._doubtful["."]
            raise ValueError(f"the mark in {example!r} could be a decimal point or separate thousands")
        return next(iter(self._shown))

    def hours(self, text: str, admitted: datetime | None) -> float | None:
        number = self.read(text)
        if not text or (number is not None and number < _SERIALS_FROM):
            return number
        if clock := _CLOCK.fullmatch(text):
            return int(clock[1]) + int(clock[2]) / 60 + int(clock[3] or 0) / 3600
        moment = self.moment(text)
        if admitted is None or (moment.tzinfo is None) != (admitted.tzinfo is None):
            raise ValueError("a date needs the stay's `admitted` in the outcomes, both with or without a time zone")
        return (moment - admitted) / timedelta(hours=1)

    def moment(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text.replace("/", "-"))
        readings: set[datetime] = set()
        with suppress(ValueError, OverflowError):
            if (days := self.read(text)) is not None and days >= _SERIALS_FROM:
                return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86_400))
            if re.search(r"\b\d{4}\b", text):
                dotted, year_first = re.match(r"\d\d?\.\d", text), re.match(r"\d{4}", text)
                orders = [False] if year_first else [True] if dotted else [True, False]
                readings = {parser.parse(text, dayfirst=order) for order in orders}
        if len(readings) != 1:
            problem = "could be day or month first" if readings else "is neither hours, HH:MM nor a date"
            raise ValueError(f"the time {text[:40]!r} {problem}; write hours, or YYYY-MM-DD HH:MM")
        return readings.pop()

    def _parse(self, text: str) -> float | None:
        text = _GROUPING.sub("", unicodedata.normalize("NFKC", text).replace("−", "-"))
        if not _NUMBER.fullmatch(text):
            return None
        marks, mark = re.findall(r"[.,]", text), self.mark
        if either := _EITHER.fullmatch(text):
            self._doubtful[either[1]] = text
        elif marks:
            mark = marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")
            if not re.fullmatch(r"[-+]?(\d*|\d{1,3}([.,]\d{3})+)([eE].*)?", text.partition(mark)[0]):
                return None
            self._shown.add(mark)
        with suppress(ValueError):
            number = float(text.replace(".,".replace(mark, ""), "").replace(",", "."))
            return number if math.isfinite(number) else None
        return None
