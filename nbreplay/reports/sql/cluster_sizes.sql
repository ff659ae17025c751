-- The clusters that policies found, over ten periods of equally many rows, in the first repeat.
-- A user counts for the cluster in which it was last served in the period.
CREATE MACRO sizes_over_time() AS TABLE
    WITH last_served AS (
        SELECT policy, row * least(10, log_rows()) // log_rows() + 1 AS period, "user",
               arg_max_null(cluster, row) AS cluster
        FROM trace
        WHERE repeat = 0 AND list_contains(own_clusters(), policy)
        GROUP BY ALL
    )
    SELECT policy, period, cluster, count(*) AS users FROM last_served GROUP BY ALL;
