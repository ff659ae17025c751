-- Regret per user, averaged over the repeats.
--
-- A user's few rows are mostly noise, so `shrunk` pulls their mean toward their cluster's by
-- empirical Bayes. Users' true means vary around that by τ². Two different rows of one user share
-- nothing else, so the mean product of such pairs estimates τ², however noisy each row is.
CREATE MACRO by_user(versus, test) AS TABLE
    -- The pass over the trace takes most of the time, so it keeps no sum that this run does not need.
    WITH stays AS (
        SELECT
            policy, "user", cluster,
            max(if(repeat = 0, row, -1)) AS last_row,
            count(*) AS rows,
            if(weighted(), sum(events), count(*)) AS n,
            if(weighted(), sum(events * events), count(*)) AS squared_n,
            sum(weigh(regret, events)) AS total,
            sum(weigh(weigh(regret, events), events)) AS squared_total,
            sum(weigh(weigh(regret * regret, events), events)) AS squares,
            sum(weigh(reach, events)) AS reaches,
            if(all_supported(), 0, sum(events * unsupported)) AS unsupported_n
        FROM measured(versus)
        WHERE "user" IS NOT NULL
        GROUP BY policy, "user", cluster
    ),
    sums AS MATERIALIZED (
        SELECT
            policy, "user",
            arg_max(cluster, last_row) AS cluster,
            sum(rows)::BIGINT // repeats() AS rows,
            sum(COLUMNS('^(n|squared_n|total|squared_total|squares)$')) / repeats(),
            sum(reaches) / sum(rows) AS reach,
            sum(unsupported_n) / sum(n) AS unsupported
        FROM stays
        GROUP BY policy, "user"
    ),
    clusters AS (
        SELECT
            policy, cluster,
            sum(n) AS cluster_n,
            sum(total) / cluster_n AS prior,
            greatest(sum(squares) - 2 * prior * sum(squared_total) + prior * prior * sum(squared_n), 0)
                / sum(squared_n) AS row_variance
        FROM sums
        WHERE unsupported <= 0.05
        GROUP BY policy, cluster
    ),
    centred AS NOT MATERIALIZED (
        SELECT
            sums.*, prior,
            total / n AS mean,
            greatest(squares - 2 * mean * squared_total + mean * mean * squared_n,
                     row_variance * squared_n) / (n * n) AS variance,
            pow(total - prior * n, 2) - (squares - 2 * prior * squared_total + prior * prior * squared_n)
                AS pairs,
            -- Each user counts by about how well it is known, so that no heavy one decides alone.
            1 / n AS say
        FROM sums
        LEFT JOIN clusters
            ON sums.policy = clusters.policy AND sums.cluster IS NOT DISTINCT FROM clusters.cluster
    ),
    spread AS (
        SELECT
            policy,
            greatest(sum(say * pairs) / nullif(sum(say * (n * n - squared_n)), 0), 0) AS tau2,
            coalesce(tau2 > 1e-12 * span() * span()
                     AND sum(say * pairs) > 2.33 * sqrt(sum(pow(say * pairs, 2))), false) AS rankable,
            sum(n) AS all_n,
            sum(total) AS all_total,
            sum(variance * n * n) AS all_variance
        FROM centred
        WHERE unsupported <= 0.05
        GROUP BY policy
    ),
    tests AS NOT MATERIALIZED (
        SELECT
            centred.*, rankable,
            coalesce(tau2 / nullif(tau2 + variance, 0), 0) AS trust,
            span() * reach / n AS jump,
            nullif(all_n - n, 0) AS rest_n,
            mean - if(test = 'rest', (all_total - total) / rest_n, 0) AS effect,
            variance + if(test = 'rest', greatest(all_variance - variance * n * n, 0) / (rest_n * rest_n), 0)
                AS effect_variance,
            if_supported(padded_z(effect, effect_variance, jump), unsupported) AS z,
            pad(variance, jump) + unsupported * span() AS half_width
        FROM centred
        LEFT JOIN spread USING (policy)
    )
    SELECT
        policy, "user", cluster, rows,
        if_supported(mean, unsupported) AS regret,
        if_supported(possible(possible(mean, versus) - half_width, versus), unsupported) AS low,
        if_supported(possible(possible(mean, versus) + half_width, versus), unsupported) AS high,
        coalesce(z >= bar, false) AS flagged,
        if_supported(prior + trust * (mean - prior), unsupported) AS shrunk,
        trust,
        coalesce(rankable, false) AS rankable,
        if_supported(pad(effect_variance, jump, z := 2.8), unsupported) AS detectable,
        if_supported(total, unsupported) AS total,
        unsupported,
        coalesce(versus, comparator()) AS against
    FROM tests
    LEFT JOIN benjamini_hochberg('tests') USING (policy);
