"""A cap on spending that holds because the worst case of each attempt is written down before it is sent.

A run's ledger is on disk, so its cap outlives any crash.
"""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple

from llm_explainer.core.chat import Usage
from llm_explainer.core.database import Database, now
from llm_explainer.core.errors import BudgetError, SpendingRefused

FORMAT = 1
LEDGER_FILE = "ledger.sqlite"
COLUMNS: dict[str, type] = {
    **{"time": str, "document": str, "method": str, "llm": str, "state": str, "reserved_usd": float, "usd": float},
    **{"input_tokens": int, "cached_tokens": int, "cache_write_tokens": int, "output_tokens": int, "tier": str},
}
_SCHEMA = f"CREATE TABLE ledger ({', '.join(COLUMNS)}); CREATE INDEX payer ON ledger (document, method)"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or amount == 0 else f"${Decimal(f'{amount:.2g}'):f}"


class Payer(NamedTuple):
    """The work that a call is charged to."""

    document: str
    method: str


class Reservation(NamedTuple):
    row: int | None
    payer: Payer
    usd: float


class Bill(NamedTuple):
    """What an attempt cost. An `unconfirmed` one may have been billed, so it costs what was reserved."""

    usd: float
    usage: Usage | None = None
    tier: str | None = None
    state: Literal["billed", "not billed", "unconfirmed"] = "billed"


class Ledger:
    def __init__(self, cap: float, *, refusal: str | None = None, folder: Path | None = None) -> None:
        """With a `refusal` nothing may be spent at all. It ends the sentence "NAME is paid for, ..."."""
        self.cap, self._refusal = cap, refusal
        self._database = Database(folder and folder / LEDGER_FILE, FORMAT, _SCHEMA, durable=True)
        # What is spent, or set aside for attempts whose cost is not known.
        self.committed: float = self._database.all("SELECT total(usd) FROM ledger")[0][0]
        self._promised: dict[str, float] = {}  # what each document under way is still expected to need
        self._in_flight = 0
        self._changed = threading.Condition()

    def check_may_pay(self, payee: str, usd: float) -> None:
        if usd and self._refusal:
            raise SpendingRefused(f"{payee} is paid for, {self._refusal}")

    def reserve(self, payer: Payer, payee: str, worst: float) -> Reservation:
        """Attempts in flight usually cost less than their worst, so near the cap it waits for them."""
        self.check_may_pay(payee, worst)
        with self._changed:
            while worst and self.committed + worst > self.cap:
                if not self._in_flight:
                    raise BudgetError(
                        f"stopped at {dollars(self.committed)}: the next request could cost {dollars(worst)} and "
                        f"pass the cap of {dollars(self.cap)}; the replies so far are cached"
                    )
                self._changed.wait()
            with self._database.transaction() as connection:
                columns = "time, document, method, llm, state, reserved_usd, usd"
                values = [now(), *payer, payee, "unconfirmed", worst, worst]
                row = connection.execute(f"INSERT INTO ledger ({columns}) VALUES (?,?,?,?,?,?,?)", values).lastrowid
            self.committed += worst
            self._in_flight += 1
        return Reservation(row, payer, worst)

    def settle(self, reservation: Reservation, bill: Bill) -> None:
        usage, document = bill.usage, reservation.payer.document
        tokens = [usage.input, usage.cached, usage.cache_write, usage.output] if usage else [None] * 4
        with self._changed:
            self._in_flight -= 1
            self._changed.notify_all()
            if document in self._promised:
                self._promised[document] = max(0.0, self._promised[document] - bill.usd)
            with self._database.transaction() as connection:
                connection.execute(
                    """UPDATE ledger SET state = ?, usd = ?, input_tokens = ?, cached_tokens = ?,
                    cache_write_tokens = ?, output_tokens = ?, tier = ? WHERE rowid = ?""",
                    [bill.state, bill.usd, *tokens, bill.tier, reservation.row],
                )
            self.committed += bill.usd - reservation.usd

    @contextmanager
    def admitting(self, document: str, expected: float, generous: float) -> Iterator[None]:
        """Waits until the document can finish beside those under way; alone, it needs only what is expected."""
        with self._changed:
            while generous and self._promised and self.committed + sum(self._promised.values()) + generous > self.cap:
                self._changed.wait()
            if expected and self.committed + expected > self.cap:
                raise BudgetError(
                    f"{dollars(self.committed)} of the cap of {dollars(self.cap)} is spent, "
                    f"and the next document needs about {dollars(expected)}"
                )
            self._promised[document] = generous
        try:
            yield
        finally:
            with self._changed:
                del self._promised[document]
                self._changed.notify_all()

    def spent_by(self, payer: Payer) -> float:
        query = "SELECT total(usd) FROM ledger WHERE document = ? AND method = ?"
        return float(self._database.all(query, payer)[0][0])

    def close(self) -> None:
        self._database.close()


def entries(folder: Path, query: str = "SELECT * FROM ledger ORDER BY rowid") -> Iterator[Any]:
    if (folder / LEDGER_FILE).exists():
        with closing(Database(folder / LEDGER_FILE, FORMAT)) as database:
            yield from database.each(query)
