-- The trace, with regret measured against `versus`: 'logged', a policy of the run, or NULL for the
-- run's own comparator. Regrets share that comparator, so their difference is paired row by row.
CREATE MACRO measured(versus) AS TABLE
    SELECT * FROM trace WHERE versus IS NULL

    UNION ALL

    SELECT * REPLACE (
        regret - logged_regret AS regret,
        choice_regret - logged_regret AS choice_regret,
        if(exact() OR against_logger(), gap, probability / propensity - 1) AS gap
    )
    FROM trace
    WHERE versus = 'logged' AND NOT list_contains(policies(), 'logged')

    UNION ALL

    SELECT own.* REPLACE (
        own.regret - other.regret AS regret,
        own.choice_regret - other.regret AS choice_regret,
        own.gap - other.gap AS gap,
        greatest(own.reach, other.reach) AS reach,
        own.unsupported + other.unsupported AS unsupported
    )
    FROM trace AS own
    JOIN trace AS other USING (repeat, row)
    WHERE list_contains(policies(), versus) AND other.policy = versus AND own.policy <> versus;
