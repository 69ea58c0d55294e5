"""A made-up partner's API, for the examples that write or wait."""

from __future__ import annotations

from collections import Counter
from typing import Any

from airflow_resilience.testing import Reply, Request, Reset


class Partner:
    """It loses the answer to every second write that it applies, so a blind retry would pay twice."""

    def __init__(self) -> None:
        self.vouchers: list[Any] = []
        self.refunds: list[Any] = []
        self._voucher_by_key: dict[str, Reply] = {}
        self._polls: Counter[str] = Counter()

    def __call__(self, request: Request) -> Reply | Reset:
        try:
            return self._route(request)
        except ValueError:
            return Reply(400, json={"error": "The body must be a JSON object."})

    def _route(self, request: Request) -> Reply | Reset:
        match request.method, request.path.split("/")[2:]:
            case "POST", ["vouchers"]:
                return self._issue_voucher(request)
            case "POST", ["refunds"]:
                return _write(self.refunds, request)
            case "GET", ["refunds"]:
                reference = request.query.get("reference")
                return Reply(json=[refund for refund in self.refunds if refund.get("reference") == reference])
            case "GET", ["exports", *_]:
                self._polls[request.path] += 1
                return Reply(json={"status": "running" if self._polls[request.path] == 1 else "done"})
        return Reply(404)

    def _issue_voucher(self, request: Request) -> Reply | Reset:
        key = request.headers.get("Idempotency-Key")
        if key in self._voucher_by_key:
            return self._voucher_by_key[key]
        answer = _write(self.vouchers, request)
        if key is not None:
            self._voucher_by_key[key] = Reply(201, json=self.vouchers[-1])
        return answer


def _write(ledger: list[Any], request: Request) -> Reply | Reset:
    if not isinstance(fields := request.json, dict):
        raise ValueError("not an object")
    ledger.append({**fields, "id": len(ledger) + 1})
    return Reset() if len(ledger) % 2 else Reply(201, json=ledger[-1])
