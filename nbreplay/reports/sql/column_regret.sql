-- Regret by a column of the log or of the users' table. `valued` names a table with the columns
-- `row` and `label`.
CREATE MACRO by_label(valued, versus, test) AS TABLE
    WITH joined AS (SELECT * FROM measured(versus) JOIN query_table(valued) USING (row))
    SELECT * FROM group_regret('joined', versus, test);

-- The same table with its labels merged into ranges of about equally many rows. Missing labels
-- are in no range, and neither are infinite ones, which each stay a group.
CREATE MACRO in_ranges(valued, bins) AS TABLE
    WITH counts AS (
        SELECT label, count(*) AS rows
        FROM query_table(valued)
        GROUP BY label
        HAVING label::VARCHAR NOT IN ('inf', '-inf')
    ),
    binned AS (
        SELECT label, (sum(rows) OVER (ORDER BY label) - rows) * bins // sum(rows) OVER () AS bin
        FROM counts
    ),
    ranges AS (
        SELECT label, min(label) OVER each_bin AS lowest, max(label) OVER each_bin AS highest
        FROM binned
        WINDOW each_bin AS (PARTITION BY bin)
    )
    SELECT row, if(lowest <> highest, lowest || ' to ' || highest, label::VARCHAR) AS label
    FROM query_table(valued)
    LEFT JOIN ranges USING (label);
