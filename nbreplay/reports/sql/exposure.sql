-- How often each action is shown by each policy and by the logger. Both are counts of draws on the
-- same rows, from the first repeat, so chance spreads them alike.
CREATE VIEW exposure AS
    WITH shown AS (
        SELECT policy, chosen AS action, count(*) AS rows, sum(events) AS n
        FROM trace
        WHERE repeat = 0 AND chosen IS NOT NULL
        GROUP BY policy, chosen
    ),
    logged AS (
        SELECT action, sum(events) AS logged_n, sum(events * events) AS logged_squares
        FROM trace
        WHERE repeat = 0 AND policy = policies()[1]
        GROUP BY action
    ),
    shares AS (
        SELECT
            policy, action,
            coalesce(rows, 0) AS rows,
            coalesce(n, 0) / sum(n) OVER each_policy AS share,
            coalesce(logged_n, 0) / sum(logged_n) OVER each_policy AS logged_share,
            sum(logged_squares) OVER each_policy / pow(sum(logged_n) OVER each_policy, 2) AS leverage
        FROM (SELECT DISTINCT policy FROM shown)
        CROSS JOIN actions
        LEFT JOIN shown USING (policy, action)
        LEFT JOIN logged USING (action)
        WINDOW each_policy AS (PARTITION BY policy)
    )
    SELECT
        policy, action, rows, share,
        greatest(share - pad(share * (1 - share) * leverage, share * leverage), 0) AS low,
        least(share + pad(share * (1 - share) * leverage, (1 - share) * leverage), 1) AS high,
        logged_share
    FROM shares;

-- Coverage is the share of actions that are ever shown. Gini is 0 where all are shown equally
-- often, and near 1 where one takes everything.
CREATE VIEW exposure_summary AS
    WITH ranked AS (
        SELECT
            *,
            row_number() OVER (PARTITION BY policy ORDER BY share) AS rank,
            row_number() OVER (PARTITION BY policy ORDER BY logged_share) AS logged_rank
        FROM exposure
    )
    SELECT
        policy,
        sum(rows)::BIGINT AS rows,
        avg((share > 0)::INTEGER) AS coverage,
        (2 * sum(rank * share) - 1) / count(*) - 1 AS gini,
        avg((logged_share > 0)::INTEGER) AS logged_coverage,
        (2 * sum(logged_rank * logged_share) - 1) / count(*) - 1 AS logged_gini
    FROM ranked
    GROUP BY policy;
