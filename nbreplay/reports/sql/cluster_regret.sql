-- Regret per cluster. With `own`, a policy that finds clusters is shown in those. They differ from
-- seed to seed, so only its first repeat counts.
CREATE MACRO in_clusters(versus, test, own) AS TABLE
    WITH clustered AS (
        SELECT *, if(own, cluster, log_cluster) AS label
        FROM measured(versus)
        WHERE repeat = 0 OR NOT (own AND list_contains(own_clusters(), policy))
    )
    SELECT * RENAME (label AS cluster) FROM group_regret('clustered', versus, test);

-- Harm is tested in the same clusters for every policy, since one's own could hide whom it hurts.
CREATE MACRO by_cluster(versus, test) AS TABLE FROM in_clusters(versus, test, test <> 'zero');

CREATE MACRO by_own_cluster(versus, test) AS TABLE FROM in_clusters(versus, test, true);
