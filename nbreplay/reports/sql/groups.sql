-- `labelled` names a table like `measured` with one more column, `label`. Rows of one user are not
-- independent, so they are first summed in buckets.
CREATE MACRO bucket_sums(labelled) AS TABLE
    SELECT
        policy, repeat, label,
        unit % 4096 AS bucket,
        count(*) AS rows,
        sum(events) AS n,
        sum(events * regret) AS total,
        sum(events * events) AS squared_n,
        sum(events * events * regret) AS squared_total,
        sum(events * events * regret * regret) AS squares,
        sum(events * reach) AS reaches,
        sum(events * events * gap * gap) AS gap_squares,
        sum(events * abs(gap)) AS gaps,
        sum(events * (probability / propensity - 1)) AS excess,
        sum(pow(events * (probability / propensity - 1), 2)) AS excess_squares,
        sum(events * value) AS earned,
        sum(events * unsupported) AS unsupported_n,
        sum(events * explored::INTEGER) AS explored_n,
        sum(events * bonus) AS bonuses
    FROM query_table(labelled)
    GROUP BY policy, repeat, label, bucket;

-- The mean regret of each group, from those sums.
CREATE MACRO bucket_means(buckets) AS TABLE
    WITH runs AS (
        SELECT
            policy, repeat, label,
            sum(COLUMNS('^(rows|earned|unsupported_n|explored_n|bonuses)$')),
            sum(n) AS events,
            sum(total) / events AS mean,
            (sum(squares) - 2 * mean * sum(squared_total) + mean * mean * sum(squared_n))
                / (events * events) AS by_row,
            (sum(total * total) - 2 * mean * sum(total * n) + mean * mean * sum(n * n))
                / (events * events) AS by_bucket,
            if(count(*) > 1, by_bucket * count(*) / (count(*) - 1) * stretch(count(*)), 0) AS by_user,
            span() / events
                * greatest(sum(reaches) / sum(rows), sum(gap_squares) / nullif(sum(gaps), 0)) AS jump,
            -- Importance weights average 1 in any group that was formed before the logger chose.
            NOT exact() AND marginals() AND abs(sum(excess)) / events
                > pad(sum(excess_squares) / (events * events), jump / span(), z := 4) AS weights_off
        FROM query_table(buckets)
        GROUP BY policy, repeat, label
    ),
    counted AS (SELECT *, max(repeat) OVER (PARTITION BY policy) + 1 AS runs FROM runs)
    SELECT
        policy, label,
        round(sum(rows) / runs)::BIGINT AS rows,
        sum(events) / runs AS events,
        sum(earned) / sum(events) AS reward,
        sum(mean * events) / sum(events) AS regret,
        avg(greatest(by_row, by_user, 0))
            + if(count(*) > 1, stretch(count(*)) * var_samp(mean) / count(*), 0) AS variance,
        avg(jump) AS jump,
        sum(unsupported_n) / sum(events) AS unsupported,
        sum(explored_n) / sum(events) AS explored,
        sum(bonuses) / sum(events) AS bonus,
        coalesce(avg(weights_off::INTEGER) >= 0.5, false) AS weights_off
    FROM counted
    GROUP BY policy, label, runs;

CREATE MACRO group_means(labelled) AS TABLE
    WITH summed AS (FROM bucket_sums(labelled)) FROM bucket_means('summed');

-- Those means with their intervals and tests. With `test` 'rest' a group is flagged when it is
-- worse than the policy's other rows; with 'zero', when it is worse off than under `versus`.
CREATE MACRO group_regret(labelled, versus, test) AS TABLE
    WITH means AS (
        SELECT *, if_supported(events, unsupported) AS known FROM group_means(labelled)
    ),
    rests AS (
        SELECT
            *,
            nullif(sum(known) OVER others, 0) AS rest_events,
            sum(known * regret) OVER others / rest_events AS rest,
            sum(known * known * variance) OVER others / pow(rest_events, 2) AS rest_variance,
            sum(known * known * jump) OVER others / pow(rest_events, 2) AS rest_jump
        FROM means
        WINDOW others AS (
            PARTITION BY policy ORDER BY label
            ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW
        )
    ),
    tests AS MATERIALIZED (
        SELECT
            *,
            pad(variance, jump) + unsupported * span() AS reach,
            if(test = 'rest', regret - rest, regret) AS effect,
            variance + if(test = 'rest', rest_variance, 0) AS effect_variance,
            greatest(jump, if(test = 'rest', rest_jump, 0)) AS effect_jump,
            sign(effect) * greatest(abs(effect) - unsupported * span(), 0) AS certain_effect,
            if(known IS NULL OR effect IS NULL OR weights_off, NULL,
               padded_z(certain_effect, effect_variance, effect_jump)) AS z
        FROM rests
    )
    SELECT
        policy, label, rows,
        if_supported(regret, unsupported) AS regret,
        if_supported(possible(possible(tests.regret, versus) - reach, versus), unsupported) AS low,
        if_supported(possible(possible(tests.regret, versus) + reach, versus), unsupported) AS high,
        coalesce(z >= bar, false) AS flagged,
        if_supported(pad(effect_variance, effect_jump, z := 2.8), unsupported) AS detectable,
        if_supported(reward, unsupported) AS reward,
        if_supported(tests.regret * events, unsupported) AS total,
        explored, bonus, unsupported, weights_off,
        coalesce(versus, comparator()) AS against,
        variance, jump
    FROM tests
    LEFT JOIN benjamini_hochberg('tests') USING (policy);
