-- Regret over time, in periods of equally many rows.
--
-- The cumulative regret runs over the accepted rounds, as in the papers. With ground truth it is
-- the sum for the actions played. A weighted score is biased on accepted rows, so otherwise each
-- round counts as its period's mean. Under completed replay every row is a round.
CREATE MACRO by_time(versus, test, periods) AS TABLE
    WITH timed AS NOT MATERIALIZED (
        SELECT *, row * least(periods, log_rows()) // log_rows() + 1 AS label FROM measured(versus)
    ),
    accepted AS (
        SELECT
            policy, label,
            min(row) AS first_row,
            max(row) AS last_row,
            count_if(accepted OR completed()) / repeats() AS new_rounds,
            if(exact() AND NOT completed(), sum(choice_regret * accepted::INTEGER) / repeats(), NULL)
                AS new_regret
        FROM timed
        GROUP BY policy, label
    ),
    cumulated AS (
        SELECT
            *,
            sum(new_rounds) OVER so_far AS rounds,
            if(bool_and(regret IS NOT NULL) OVER so_far,
               sum(coalesce(new_regret, new_rounds * regret)) OVER so_far, NULL) AS cumulative,
            pad(sum(new_rounds * new_rounds * variance) OVER so_far,
                max(new_rounds * jump) OVER so_far)
                + sum(new_rounds * unsupported) OVER so_far * span() AS reach
        FROM group_regret('timed', versus, test)
        JOIN accepted USING (policy, label)
        WINDOW so_far AS (PARTITION BY policy ORDER BY label)
    )
    SELECT
        policy, label AS period, first_row, last_row,
        * EXCLUDE (policy, label, first_row, last_row, new_rounds, new_regret, reach),
        cumulative - reach AS cumulative_low,
        cumulative + reach AS cumulative_high
    FROM cumulated;
