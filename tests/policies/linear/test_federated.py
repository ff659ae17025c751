"""The federated policy, against its formulas and its limits."""

import numpy as np
import pytest

from tests.helpers import Bench, one, random_log, refusal

SHAPES = [{}, {"arm_dim": 2}]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("federated", "plain"),
    [
        ("threshold=0", "linucb"),
        ("threshold=0,alpha=0.3", "linucb,alpha=0.3"),
        ("threshold=inf,alpha=0.3", "linucb,model=per-user,alpha=0.3"),
    ],
)
def test_always_synchronising_is_one_linucb_and_never_is_one_per_client(shape, federated, plain):
    log = random_log(2000, users=6, **shape)
    ours, theirs = Bench(log, f"federated-linucb,{federated}"), Bench(log, plain)
    np.testing.assert_array_equal(ours.play().distribution, theirs.play().distribution)
    np.testing.assert_allclose(ours.choose().bonus, theirs.choose().bonus, rtol=1e-9)


def test_clients_synchronise_and_score_by_the_papers_rule():
    log = random_log(300, users=4).rename({"user": "phone"})
    spec = "federated-linucb,client=phone,alpha=1,threshold=6"
    shared, unsent = np.column_stack([np.eye(12), np.zeros(12)]), np.zeros((4, 12, 13))
    rounds, synchronisations, sums = np.zeros(4), 0, 0
    for client, context, action, reward in log["phone", "context", "action", "reward"].rows():
        x = np.kron(np.eye(3)[action], context)
        unsent[client] += np.outer(x, [*x, reward])
        rounds[client] += 1
        now, last = (
            np.linalg.slogdet(each[:, :12])[1] for each in (shared + unsent[client], shared)
        )
        if rounds[client] * (now - last) > 6:
            touched = unsent.reshape(4, 3, -1).any(axis=2)
            sums += touched.sum() + 4 * touched.any(axis=0).sum()
            shared, unsent, rounds = shared + unsent.sum(axis=0), unsent * 0, rounds * 0
            synchronisations += 1
    counted = one(log, spec, learn_from="all").diagnostics
    assert counted == {"synchronisations": synchronisations, "bytes": sums * 8 * (10 + 4)}
    assert 10 < synchronisations < 100 and unsent.any()
    (bench := Bench(log.with_columns(user="phone"), spec)).teach(300)
    estimates = bench.choose().estimate
    for row, (client, context) in enumerate(log["phone", "context"].head(20).rows()):
        own = shared + unsent[client]
        theta = np.linalg.solve(own[:, :12], own[:, 12]).reshape(3, 4)
        np.testing.assert_allclose(estimates[row], theta @ context, atol=1e-9)


def test_clients_must_be_a_column_that_is_known_beforehand(save):
    command = "evaluate", save(random_log()), "--policy"
    assert "client=COLUMN" in refusal(*command, "federated-linucb")
    assert "no column 'region'" in refusal(*command, "federated-linucb,client=region")
    assert "'action'" in refusal(*command, "federated-linucb,client=action")
