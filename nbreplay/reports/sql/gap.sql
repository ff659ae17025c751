-- The gap between the groups with the most and the least regret. Noise alone opens one, so its
-- interval comes from intervals that hold for all groups together (Bonferroni).
CREATE MACRO gap_between(grouped) AS TABLE
    WITH joint AS (
        SELECT
            *,
            pad(variance, jump, z := z_value(0.05 / count(*) OVER (PARTITION BY policy)))
                + unsupported * span() AS reach
        FROM query_table(grouped)
        WHERE regret IS NOT NULL AND NOT weights_off
    )
    SELECT
        policy,
        first(label ORDER BY regret DESC, label) AS worst,
        first(label ORDER BY regret, label) AS best,
        sum(rows)::BIGINT AS rows,
        max(regret) - min(regret) AS gap,
        greatest(max(regret - reach) - min(regret + reach), 0) AS low,
        greatest(least(max(regret + reach) - min(regret - reach), 2 * span()), gap) AS high,
        any_value(against) AS against
    FROM joint
    GROUP BY policy
    HAVING count(*) > 1;
