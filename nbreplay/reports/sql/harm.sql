-- What the advice needs beside the groups' means.

-- Rows of `bucket_sums` that have been given the same label, added up.
CREATE MACRO merged_buckets(relabelled) AS TABLE
    SELECT
        policy, repeat, label, bucket,
        sum(COLUMNS(* EXCLUDE (policy, repeat, label, bucket)))
    FROM query_table(relabelled)
    GROUP BY policy, repeat, label, bucket;

-- Whether each group of `means` loses, by a one-sided test whose z must reach `bar`.
CREATE MACRO loss_tests(means, bar, power) AS TABLE
    SELECT
        policy, label, rows,
        regret AS loss,
        padded_z(regret - unsupported * span(), variance, jump) AS z,
        z >= bar AS hurt,
        pad(variance, jump, z := bar + power) + unsupported * span() AS detectable
    FROM query_table(means)
    ORDER BY policy, z DESC, label;
