"""The cap, ledger, cache, retries, pacing and recording that stand around every paid call."""
