-- The statistics that the reports share.
--
-- The run's own facts are macros that nbreplay defines from its manifest:
--   span()              the most that one reward can change a row's regret by
--   exact(), slates()   whether the log has ground truth, and positions
--   against_logger()    whether regret is measured against the logging policy
--   marginals()         whether a propensity is that of the action in its slot
--   comparator()        what regret is measured against, in words
--   log_rows(), repeats(), policies(), own_clusters(), weighted(), all_supported()

CREATE MACRO weigh(x, events) AS if(weighted(), x * events, x);

-- A 95% half-width that allows for rows not yet seen, each of which would move the mean by `jump`.
CREATE MACRO pad(variance, jump, z := 1.96) AS
    z * z * jump / 2 + z * sqrt(variance + z * z * jump * jump / 4);

-- The z at which that half-width just reaches `effect`.
CREATE MACRO padded_z(effect, variance, jump) AS
    coalesce(effect / nullif(sqrt(variance + abs(effect) * jump), 0), 0);

-- The two-sided p-value of a normal score, right to 0.3% (Börjesson and Sundberg 1979).
CREATE MACRO p_value(z) AS
    2 * exp(-z * z / 2) / sqrt(2 * pi()) / (0.661 * abs(z) + 0.339 * sqrt(z * z + 5.51));

-- The z whose two-sided p-value is p, right to 0.003 (Abramowitz and Stegun, 26.2.22).
CREATE MACRO z_value(p) AS
    sqrt(-2 * ln(p / 2)) - (2.30753 + 0.27061 * sqrt(-2 * ln(p / 2)))
        / (1 + 0.99229 * sqrt(-2 * ln(p / 2)) - 0.08962 * ln(p / 2));

-- (Student's t / 1.96)² for a variance that is estimated from `count` values (Wallace 1959).
CREATE MACRO stretch(count) AS
    (count - 1) * (exp(pow(1.96 * (8 * count - 5) / (8 * count - 7), 2) / (count - 1)) - 1)
        / (1.96 * 1.96);

-- Into the range that a regret can have. Against the best action it is never negative.
CREATE MACRO possible(regret, versus) AS
    greatest(least(regret, span()), if(exact() AND NOT slates() AND versus IS NULL, 0, -span()));

-- With over 5% of a group's choices outside the logger's, the log cannot speak for it.
CREATE MACRO if_supported(figure, unsupported) AS if(unsupported <= 0.05, figure, NULL);

-- Benjamini-Hochberg at 5% over each policy's groups: those whose |z| reaches `bar` pass.
CREATE MACRO benjamini_hochberg(tested) AS TABLE
    SELECT policy, min(z) AS bar
    FROM (
        SELECT policy, abs(z) AS z, row_number() OVER (PARTITION BY policy ORDER BY abs(z) DESC) AS rank
        FROM query_table(tested)
        WHERE abs(z) > 1.9
    )
    JOIN (SELECT policy, count(z) AS tests FROM query_table(tested) GROUP BY policy) USING (policy)
    WHERE p_value(z) <= 0.05 * rank / tests
    GROUP BY policy;
