"""How a context c and an arm's features z make the arm's vector x."""

from nbreplay.arrays import Floats
from nbreplay.kernels.jit import inlined

CONCAT, ARM, PRODUCT = range(3)
ENCODINGS = {"concat": CONCAT, "arm": ARM, "product": PRODUCT}


def vector_width(encoding: int, context: int, arm: int) -> int:
    return (context + arm, arm, (context + 1) * (arm + 1))[encoding]


@inlined
def write_vector(encoding: int, context: Floats, arm: Floats, out: Floats) -> None:
    """[c; z], z, or vec([c; 1][z; 1]ᵀ)."""
    d, e = len(context), len(arm)
    if encoding == PRODUCT:
        for i in range(d + 1):
            c, row = context[i] if i < d else 1.0, out[i * (e + 1) :]
            for j in range(e):
                row[j] = c * arm[j]
            row[e] = c
        return
    rest = out
    if encoding == CONCAT:
        for i in range(d):
            out[i] = context[i]
        rest = out[d:]
    for j in range(e):
        rest[j] = arm[j]
