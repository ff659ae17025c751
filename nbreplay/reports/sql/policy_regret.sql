-- Each policy's regret over the whole log.
CREATE MACRO by_policy(versus, test) AS TABLE
    WITH everyone AS (SELECT *, 0 AS label FROM measured(versus))
    SELECT * EXCLUDE (label) FROM group_regret('everyone', versus, test);
