-- Regret per cluster. The clusters that a policy finds differ from seed to seed, so for those only
-- the first repeat counts.
CREATE MACRO by_cluster(versus, test) AS TABLE
    WITH clustered AS (
        SELECT *, cluster AS label
        FROM measured(versus)
        WHERE repeat = 0 OR NOT list_contains(own_clusters(), policy)
    )
    SELECT * RENAME (label AS cluster) FROM group_regret('clustered', versus, test);
