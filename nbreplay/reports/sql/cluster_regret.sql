-- Regret per cluster. The clusters that a policy finds differ from seed to seed, so for those only
-- the first repeat counts.
CREATE MACRO by_cluster(versus, test) AS TABLE
    WITH clustered AS (
        SELECT *, cluster AS label
        FROM measured(versus)
        WHERE repeat = 0 OR NOT list_contains(own_clusters(), policy)
    )
    SELECT * RENAME (label AS cluster) FROM group_regret('clustered', versus, test);

CREATE VIEW cluster_regret AS SELECT * EXCLUDE (variance, jump) FROM by_cluster(NULL, 'rest');

-- Who would be worse off than under the logging policy.
CREATE VIEW cluster_loss AS
    SELECT * EXCLUDE (variance, jump) RENAME (regret AS loss) FROM by_cluster('logged', 'zero');
