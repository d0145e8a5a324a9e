"""A run's budget: each reservation is on disk before its request is sent, so the cap outlives any crash."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from llm_explainer.core.errors import BudgetError
from llm_explainer.llm.budget import Budget, Settlement, dollars
from llm_explainer.runs.database import Database
from llm_explainer.runs.folder import now

LEDGER_FILE = "ledger.sqlite"
COLUMNS: dict[str, type] = {
    **{"time": str, "document": str, "method": str, "llm": str, "state": str, "reserved_usd": float, "usd": float},
    **{"input_tokens": int, "cached_tokens": int, "cache_write_tokens": int, "output_tokens": int, "tier": str},
}
_SCHEMA = f"CREATE TABLE ledger ({', '.join(COLUMNS)}); CREATE INDEX payer ON ledger (document, method)"

_payer: ContextVar[tuple[str, str]] = ContextVar("payer")


class Ledger(Budget):
    def __init__(self, folder: Path, cap: float) -> None:
        super().__init__(cap)
        self._database = Database(folder / LEDGER_FILE, _SCHEMA, durable=True)
        self.committed = self._database.all("SELECT total(usd) FROM ledger")[0][0]
        self._promised: dict[str, float] = {}  # what each document under way is still expected to need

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

    @contextmanager
    def charging(self, document: str, method: str) -> Iterator[None]:
        token = _payer.set((document, method))
        try:
            yield
        finally:
            _payer.reset(token)

    def spent_on(self, document: str, method: str) -> float:
        query = "SELECT total(usd) FROM ledger WHERE document = ? AND method = ?"
        return float(self._database.all(query, [document, method])[0][0])

    def close(self) -> None:
        self._database.close()

    def _note_reservation(self, worst: float, llm: str) -> Any:
        with self._database.transaction() as connection:
            columns = "time, document, method, llm, state, reserved_usd, usd"
            values = [now(), *_payer.get(), llm, "unconfirmed", worst, worst]
            return connection.execute(f"INSERT INTO ledger ({columns}) VALUES (?,?,?,?,?,?,?)", values).lastrowid

    def _note_settlement(self, entry: Any, settlement: Settlement) -> None:
        if (document := _payer.get()[0]) in self._promised:
            self._promised[document] = max(0.0, self._promised[document] - settlement.usd)
        usage = settlement.usage
        tokens = [usage.input, usage.cached, usage.cache_write, usage.output] if usage else [None] * 4
        with self._database.transaction() as connection:
            connection.execute(
                """UPDATE ledger SET state = ?, usd = ?, input_tokens = ?, cached_tokens = ?, cache_write_tokens = ?,
                output_tokens = ?, tier = ? WHERE rowid = ?""",
                [settlement.state, settlement.usd, *tokens, settlement.tier, entry],
            )


def entries(folder: Path, query: str = "SELECT * FROM ledger ORDER BY rowid") -> Iterator[Any]:
    if (folder / LEDGER_FILE).exists():
        with closing(Database(folder / LEDGER_FILE)) as database:
            yield from database.each(query)
