-- Users on their first visit in the log, against those who have been there before.
CREATE MACRO by_visit(versus, test) AS TABLE
    WITH visits AS (
        SELECT *, if(visit = 0, 'cold start', 'returning') AS label
        FROM measured(versus)
        WHERE visit IS NOT NULL
    )
    SELECT * RENAME (label AS visit) FROM group_regret('visits', versus, test);
