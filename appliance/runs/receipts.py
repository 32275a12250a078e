"""`Idempotency-Key`: a request that is sent again, because its answer was lost, is not carried out again.

The receipt is stored in the event that the request caused, so it lasts exactly as long as the run.
"""

import hashlib
import json

from appliance.core.errors import UsageError
from appliance.core.events import Log, Receipt
from appliance.core.keys import Key
from appliance.core.run import RunRequest


def receipt_for(key: Key, idempotency_key: str | None, request: RunRequest) -> Receipt | None:
    if idempotency_key is None:
        return None
    # A client that starts again sends its files again, under another name.
    asked = request.model_dump(mode="json", exclude={"upload", "inputs"}, exclude_defaults=True)
    return Receipt(name=_digest([key.name, key.created, idempotency_key]), request=_digest(asked))


def run_id_of(receipt: Receipt) -> str:
    """A new run is named after its receipt, so that a repeat finds it."""
    return receipt.name[:12]


def is_repeat(log: Log, run_id: str, receipt: Receipt | None) -> bool:
    earlier = log.receipt(run_id, receipt.name) if receipt else None
    if earlier and earlier != receipt:
        raise UsageError(f"this Idempotency-Key was used for another request, in run {run_id}; make a new one")
    return earlier is not None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
