-- Regret on the rows where the policy drew each action. It is that action's own regret, and not
-- the mean over all that the policy might have drawn.
CREATE MACRO by_action(versus, test) AS TABLE
    WITH choices AS (
        SELECT
            * REPLACE (
                choice_regret AS regret,
                value + regret - choice_regret AS value,
                (chosen = action)::INTEGER AS probability,
                if(exact(), 0, gap + ((chosen = action)::INTEGER - probability) / propensity) AS gap
            ),
            chosen AS label
        FROM measured(versus)
        WHERE choice_regret IS NOT NULL
    )
    SELECT * RENAME (label AS action) FROM group_regret('choices', versus, test);
