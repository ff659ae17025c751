"""The hierarchical policies straight from their formulas, on the rewards that they were given."""

import numpy as np
from numpy.linalg import inv
from scipy.special import softmax


class History:
    """Rewards are standardised by all those so far. An owner is a user and a block."""

    def __init__(self, bench):
        self.policy, self.rows, self.records = bench.policy, bench.rows, []
        self.d = len(self.look(0, 0)[1])
        self.eye, self.due = np.eye(self.d), 1

    def look(self, i, candidate):
        if self.policy.encoding == "block":
            return self.rows.candidates[i, candidate], np.append(self.rows.context[i], 1)
        return 0, np.append(1, self.rows.arm_lists[i, candidate])

    def moments(self):
        rewards = np.array([each[-1] for each in self.records] or [0.0])
        return rewards.mean(), rewards.std() or max(abs(rewards.mean()), 1)

    def data(self, user, block, upto=None):
        own = [each for each in self.records[:upto] if each[:2] == (user, block)]
        center, scale = self.moments()
        x = np.reshape([each[2] for each in own], (-1, self.d))
        return x, (np.array([each[3] for each in own]) - center) / scale

    def given_mu(self, user, block, upto=None, variances=None):
        """C, L and Cb/σ²."""
        (x, r), (sigma, noise) = self.data(user, block, upto), variances or self.variances
        own = inv(inv(sigma) + x.T @ x / noise)
        return own, own @ inv(sigma), own @ x.T @ r / noise

    def owners(self):
        return sorted({each[:2] for each in self.records})

    def power(self):
        return np.mean([each[2] @ each[2] for each in self.records] or [self.d])

    def take(self, i):
        block, x = self.look(i, self.rows.logged[i])
        self.records.append((self.rows.user[i], block, x, self.rows.reward[i]))

    def is_due(self):
        if due := len(self.records) >= self.due:
            self.due = -(-11 * len(self.records) // 10)
        return due

    def innovation(self, t, variances):
        """h, what the user's earlier rewards leave of this one, and its variance."""
        user, block, x, reward = self.records[t]
        own, pull, alone = self.given_mu(user, block, t, variances)
        center, scale = self.moments()
        return pull.T @ x, (reward - center) / scale - x @ alone, variances[1] + x @ own @ x


class Hierarchical(History):
    def __init__(self, bench):
        super().__init__(bench)
        self.variances, self.of_their_time = (self.first(), self.policy.noise), []

    def first(self):
        return (self.policy.spread or 0.25 / self.power()) * self.eye

    def shared(self, block):
        """μ̂ and P. With fixed variances, these are the sums over users of the model itself."""
        precision, sums = self.policy.ridge * self.eye, np.zeros(self.d)
        if self.policy.variances == "fixed":
            for user in {user for user, own in self.owners() if own == block}:
                _, pull, alone = self.given_mu(user, block)
                precision = precision + inv(self.variances[0]) @ (self.eye - pull)
                sums += inv(self.variances[0]) @ alone
        else:
            for t in (t for t, each in enumerate(self.records) if each[1] == block):
                h, left, variance = self.innovation(t, self.of_their_time[t])
                precision, sums = precision + np.outer(h, h) / variance, sums + h * left / variance
        return inv(precision) @ sums, inv(precision)

    def posterior(self, user, block, shared):
        (own, pull, alone), (mu, doubt) = self.given_mu(user, block), shared
        return alone + pull @ mu, own + pull @ doubt @ pull.T

    def scores(self, i):
        """The candidates' means, and the covariance of their scores."""
        looks = [self.look(i, b) for b in range(self.rows.count[i])]
        beliefs = {b: self.posterior(self.rows.user[i], b, self.shared(b)) for b in dict(looks)}
        center, scale = self.moments()
        means = [center + scale * x @ beliefs[block][0] for block, x in looks]
        both = [[(b == c) * x @ beliefs[b][1] @ y for c, y in looks] for b, x in looks]
        return np.array(means), (self.policy.alpha * scale) ** 2 * np.array(both)

    def learn(self, i):
        self.take(i)
        self.of_their_time.append(self.variances)
        if self.is_due():
            learns = self.policy.variances == "learned" and len(self.records) > 1
            self.variances = self.em() if learns else (self.first(), self.policy.noise)

    def em(self):
        scatter, squares = 10 * self.first(), 10 * self.policy.noise
        shared = {block: self.shared(block) for block in {each[1] for each in self.owners()}}
        for user, block in self.owners():
            (own, pull, _), (mu, doubt) = self.given_mu(user, block), shared[block]
            (mean, spread), (x, r) = (
                self.posterior(user, block, (mu, doubt)),
                self.data(user, block),
            )
            scatter = scatter + np.outer(mean - mu, mean - mu) + own
            scatter += (pull - self.eye) @ doubt @ (pull - self.eye).T
            squares += ((r - x @ mean) ** 2).sum() + np.trace(x @ spread @ x.T)
        return scatter / (len(self.owners()) + 10), squares / (len(self.records) + 10)


class Mixture(History):
    """It goes on from the policy's last refit, whose parts have tests of their own."""

    def __init__(self, bench):
        super().__init__(bench)
        self.copy_fit()

    def copy_fit(self):
        state, ridges = self.policy.state, self.policy._model.tastes.ridges
        self.variances = inv(state["precision"]), state["noise"][0]
        self.shares, self.evidence = state["shares"].copy(), state["evidence"].copy()
        models = ridges.models.reshape(len(self.shares), -1)
        self.gram = np.array([[inv(ridges.inverse(each)) for each in own] for own in models])
        self.sums = ridges.sums[models].copy()

    def odds(self, user):
        with np.errstate(divide="ignore"):
            odds = softmax(np.log(self.shares) + self.evidence[user])
        odds[odds < 1e-4 * odds.max()] = 0
        return odds / odds.sum()

    def mus(self, block):
        center, scale = self.moments()
        moment = (self.sums[:, block, 0] - center * self.sums[:, block, 1]) / scale
        return np.linalg.solve(self.gram[:, block], moment[..., None])[..., 0]

    def scores(self, i):
        user, (center, scale), found = self.rows.user[i], self.moments(), []
        for block, x in (self.look(i, b) for b in range(self.rows.count[i])):
            own, pull, alone = self.given_mu(user, block)
            odds, means = self.odds(user), (alone + self.mus(block) @ pull.T) @ x
            variances = x @ (own + pull @ inv(self.gram[:, block]) @ pull.T) @ x
            total = odds @ (variances + (means - odds @ means) ** 2)
            found.append((center + scale * odds @ means, (self.policy.alpha * scale) ** 2 * total))
        means, variances = np.transpose(found)
        return means, np.diag(variances)

    def learn(self, i):
        self.take(i)
        (user, block, x, _), t = self.records[-1], len(self.records) - 1
        h, left, variance = self.innovation(t, self.variances)
        self.evidence[user] -= (left - self.mus(block) @ h) ** 2 / (2 * variance)
        (center, scale), weights = self.moments(), self.odds(user) / variance
        before = self.data(user, block, t)[0].sum(axis=0)
        one = 1 - x @ self.given_mu(user, block, t)[0] @ before / self.variances[1]
        self.gram[:, block] += np.multiply.outer(weights, np.outer(h, h))
        self.sums[:, block] += np.multiply.outer(
            weights, np.outer([scale * left + center * one, one], h)
        )
        if self.is_due():
            self.copy_fit()
