"""The advice's sentences, in words that need no statistics."""

from collections.abc import Iterator, Mapping, Sequence

from nbreplay.estimators.design.power import POWER_Z, joint_z
from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.guardrails import BROKEN, HOLDS
from nbreplay.replay.results.causes import NO_SUPPORT, Cause
from nbreplay.replay.results.records import LogSummary
from nbreplay.replay.results.standings import (
    LOGGED,
    Gain,
    Guard,
    Harm,
    Standing,
)
from nbreplay.replay.results.text.numbers import number_format

_NAMED = 3
_LEAST_SHARE_WORTH_SHOWING = 0.02


def about_harm(policy: str, harm: Harm) -> str:
    if harm.hurt:
        named = [f"{g.description} (by {g.loss:.2g} a row)" for g in harm.hurt[:_NAMED]]
        more = f"; and {len(harm.hurt) - _NAMED:,} more" if len(harm.hurt) > _NAMED else ""
        return f"{policy} would hurt {'; '.join(named)}{more}."
    if not harm.detectable:
        return (
            f"Whom {policy} would hurt is not known, since the log has no groups that it can speak "
            "for. Name some with --by or --users."
        )
    least, most = f"{min(harm.detectable):.2g}", f"{max(harm.detectable):.2g}"
    size = f"{most} a row" if least == most else f"{least} to {most} a row, depending on the group,"
    return f"No harm was found for {policy}, though a loss of under {size} could have gone unseen."


class GainWords:
    """The sentences about gains over one reference, whose value is `level`."""

    def __init__(self, reference: str, level: Estimate, log: LogSummary, compared: int) -> None:
        self.reference = log.logger_name if reference == LOGGED else reference
        self._rows, self._z, self._size = log.rows, joint_z(compared), abs(level.value or 0)
        self._has_shares = (level.low or 0) > 0 or (level.high or 0) < 0

    def _earned(self, standing: Standing) -> str:
        gain = abs(standing.value)
        amount = f"{gain:.2g} a row"
        if self._has_shares and 0.001 <= (share := gain / self._size) < 10:
            amount = f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"
        side = "more" if standing.value > 0 else "less"
        return f"would have earned {amount} {side} than {self.reference}"

    def _reach(self, gain: Gain) -> str:
        number = number_format([gain.high - gain.low])
        return f"between {number(gain.low)} and {number(gain.high)} a row"

    def about_shipping(
        self, chosen: Standing, tied: Sequence[str], harm: Mapping[str, Harm] | None
    ) -> Iterator[str]:
        assert chosen.gain is not None
        subject = chosen.policy if harm is None else f"Ship {chosen.policy}: it"
        yield f"{subject} {self._earned(chosen)}."
        yield f"Allowing for chance, it gains {self._reach(chosen.gain)}."
        if others := [name for name in tied if name != chosen.policy]:
            is_first = not harm or chosen.policy == tied[0]
            why = "" if is_first else f", but {chosen.policy} does the least harm"
            yield f"{_names(others)} may earn as much{why}."
        if harm is None:
            yield (
                "Before you ship it, see whom it would hurt. A report says so, from the rows that "
                "--out RUN keeps."
            )

    def about_keeping(self, standings: Sequence[Standing]) -> list[str]:
        best = standings[0]
        if not all(each.is_no_better for each in standings):
            return [f"Keep {self.reference}: no policy here does better within the guardrails."]
        subject = best.policy if len(standings) == 1 else f"The best of them, {best.policy},"
        earned = self._earned(best) if best.value else "would have earned the same"
        return [f"Keep {self.reference}: no policy here does better.", f"{subject} {earned}."]

    def about_holding_back(self, standing: Standing) -> str:
        metrics = [each.metric for each in standing.guards if each.verdict != HOLDS]
        return (
            f"Undecided: {standing.policy} {self._earned(standing)}, but this log cannot show "
            f"that it keeps within the guardrail on {_names(metrics)}."
        )

    def about_guardrails(self, standings: Sequence[Standing], chosen: str | None) -> Iterator[str]:
        """For the advised policy, and for each that a guardrail stands in the way of."""
        for each in sorted(standings, key=lambda each: each.policy != chosen):
            if each.policy == chosen and each.guards:
                metrics = _names([guard.metric for guard in each.guards])
                yield f"{chosen} keeps within the guardrail on {metrics}."
            for guard in each.guards:
                if guard.verdict == BROKEN and not each.is_no_better:
                    gains = f"{self._earned(each)}, but " if each.is_better else ""
                    yield f"{each.policy} {gains}breaks the guardrail on {_change(guard)}"
                elif guard.verdict != HOLDS and each.is_better and not each.breaks_a_guardrail:
                    undecided = f"For {each.policy} the log cannot decide"
                    yield f"{undecided} the guardrail on {_change(guard)}"

    def about_doubt(self, standings: Sequence[Standing]) -> list[str]:
        undecided = [each for each in standings if not each.is_no_better]
        valued = [each for each in undecided if NO_SUPPORT not in each.obstacles]
        if not valued:
            which = "these policies" if len(undecided) == len(standings) else undecided[0].policy
            answer = f"Undecided: this log cannot say what {which} would earn."
            return [answer, *self.about_obstacles(standings)]
        first = next((each for each in valued if not each.obstacles), valued[0])
        # Where every figure is in doubt, naming one would pass for a ranking.
        names = [each.policy for each in valued] if first.obstacles else [first.policy]
        reasons = [f"Undecided: this log cannot tell {_names(names, 'or')} from {self.reference}."]
        if first.gain and not first.obstacles:
            best = ", the most promising," if len(valued) > 1 else ""
            reasons.append(f"{first.policy}{best} may gain anything {self._reach(first.gain)}.")
            effect = max(abs(first.value), _LEAST_SHARE_WORTH_SHOWING * self._size)
            reasons.append(self._rows_to_show(first.gain, effect))
        return [*reasons, *self.about_obstacles(standings)]

    def about_obstacles(self, standings: Sequence[Standing]) -> list[str]:
        held: dict[Cause, list[Standing]] = {}
        for each in standings:
            for cause in each.obstacles[:1]:
                held.setdefault(cause, []).append(each)
        return [text for cause, some in held.items() for text in self.about_obstacle(cause, some)]

    def about_obstacle(self, cause: Cause, standings: Sequence[Standing]) -> list[str]:
        names, gain = [each.policy for each in standings], standings[0].gain
        why = cause.obstacle.format("it" if len(names) == 1 else "each of them")
        obstacle = f"Nothing can be decided about {_names(names)}, since {why}."
        longer = self._rows_to_show(gain, (gain.high - gain.low) / 4) if gain else ""
        return [f"{obstacle} {cause.remedy or longer or 'Use a longer log.'}"]

    def _rows_to_show(self, gain: Gain, effect: float) -> str:
        half_width = (gain.high - gain.low) / 2
        effect = min(effect, half_width) or half_width
        needed = self._rows * (half_width * (1 + POWER_Z / self._z) / (effect or 1)) ** 2
        return (
            f"About {float(f'{needed:.2g}'):,.0f} rows, against these {self._rows:,}, would show a "
            f"difference of {effect:.2g} a row."
        )


def _change(guard: Guard) -> str:
    """The metric, how far it would move, and how far it may."""
    if (change := guard.change) is None:
        return f"{guard.metric}, which has no interval that can be trusted. Read its warnings."
    number, guardrail = number_format([change.high - change.low]), guard.guardrail
    allowed = f"{guardrail.margin * abs(guard.level):.2g} ({100 * guardrail.margin:g}%)"
    remedy = "" if guard.verdict == BROKEN else " Use a longer log, or a wider margin."
    return (
        f"{guard.metric}, which would change by {number(change.low)} to {number(change.high)}, "
        f"and may {'rise' if guardrail.lower_is_better else 'fall'} by {allowed}.{remedy}"
    )


def _names(names: Sequence[str], word: str = "and") -> str:
    if len(names) > _NAMED + 1:
        names = [*names[:_NAMED], f"{len(names) - _NAMED} others"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {word} {names[-1]}"
