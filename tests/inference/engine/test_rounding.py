"""What the other tests allow a GPU is more than its rounding, and less than a fault."""

import numpy as np

from appliance.inference.engine.llama_context import Span
from tests.inference.engine.rig import GPU_ROUNDING, Rig, text
from tests.inference.engine.tiny import write_tiny


def logits_of(path, *texts):
    rig = Rig(path, path.parent, gpu_layers=0)
    context, rows = rig.loaded.context, []
    for tokens in texts:
        context.cut(0, 0)
        steps = range(0, len(tokens), 20)
        rows.append(np.vstack([context.compute([Span(0, at, tokens[at : at + 20], 20)])[0].copy() for at in steps]))
    rig.loaded.resources.close()
    return rows


def distances(one, other):
    return np.abs(one - other).max(axis=1) / one.std(axis=1)


def test_half_precision_stays_within_the_allowance_and_one_wrong_token_does_not(tiny, kind, tmp_path):
    tokens = text(300, 1)
    exact, mistaken = logits_of(tiny[kind], tokens, [*tokens[:20], tokens[20] ^ 1, *tokens[21:60]])
    half = write_tiny(tmp_path / "half.gguf", kind, change=lambda name, values: values.astype(np.float16))
    (rounded,) = logits_of(half, tokens)
    assert 0 < distances(exact, rounded).max() < GPU_ROUNDING[kind] < distances(exact[21:60], mistaken[21:]).min()
