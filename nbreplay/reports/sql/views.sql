-- The reports as `query` offers them. docs/sql.md explains their columns.

CREATE VIEW policy_regret AS
    SELECT * EXCLUDE (flagged, detectable, variance, jump) FROM by_policy(NULL, 'zero');

CREATE VIEW user_regret AS SELECT * FROM by_user(NULL, 'rest');

CREATE VIEW cluster_regret AS SELECT * EXCLUDE (variance, jump) FROM by_cluster(NULL, 'rest');

-- Who would be worse off than under the logging policy.
CREATE VIEW cluster_loss AS
    SELECT * EXCLUDE (variance, jump) RENAME (regret AS loss) FROM by_cluster('logged', 'zero');

CREATE VIEW cluster_gap AS
    WITH each_cluster AS (SELECT * RENAME (cluster AS label) FROM by_cluster(NULL, 'rest'))
    SELECT * FROM gap_between('each_cluster');

CREATE VIEW action_regret AS SELECT * EXCLUDE (variance, jump) FROM by_action(NULL, 'rest');

CREATE VIEW cold_start_regret AS SELECT * EXCLUDE (variance, jump) FROM by_visit(NULL, 'rest');

CREATE VIEW regret_curve AS
    SELECT * EXCLUDE (variance, jump) FROM by_time(NULL, 'rest', 40) ORDER BY policy, period;

CREATE VIEW cluster_sizes AS SELECT * FROM sizes_over_time() ORDER BY policy, period, users DESC;
