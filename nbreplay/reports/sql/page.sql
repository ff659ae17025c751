-- What only the HTML page draws.

-- Users by their shrunk regret, in bars of equal width that all policies share. The outermost
-- thousandth on each side joins the last bar.
CREATE MACRO user_histogram(each_user, bars) AS TABLE
    WITH ends AS (
        SELECT
            quantile_cont(shrunk, 0.001) AS lowest,
            greatest(quantile_cont(shrunk, 0.999) - lowest, 1e-6 * span(), 1e-300) / bars AS width
        FROM query_table(each_user)
    )
    SELECT
        policy,
        lowest + width * least(greatest(floor((shrunk - lowest) / width), 0), bars - 1) AS start,
        start + any_value(width) AS stop,
        count(*) AS users
    FROM query_table(each_user), ends
    WHERE shrunk IS NOT NULL
    GROUP BY policy, start;

-- The share of all showings that goes to each share of the actions, the least shown first.
CREATE MACRO lorenz_curve(points) AS TABLE
    WITH shares AS (
        SELECT policy, action, share FROM exposure
        UNION ALL
        SELECT NULL, action, any_value(logged_share) FROM exposure GROUP BY action
    ),
    running AS (
        SELECT
            policy,
            row_number() OVER rising / count(*) OVER (PARTITION BY policy) AS actions,
            sum(share) OVER rising AS shown
        FROM shares
        WINDOW rising AS (PARTITION BY policy ORDER BY share, action)
    )
    SELECT policy, max(actions) AS actions, max(shown) AS shown
    FROM running
    GROUP BY policy, ceil(actions * points)
    UNION ALL
    SELECT DISTINCT policy, 0, 0 FROM shares;

-- Each policy's importance weights, and how much of its estimate rests on the heavier ones.
CREATE MACRO weight_summary() AS TABLE
    SELECT
        policy,
        sum(events * weight) / sum(events) AS mean,
        max(weight) AS largest,
        avg((weight > 0)::INTEGER) AS used,
        sum(if(weight > 100, events * weight, 0)) / nullif(sum(events * weight), 0) AS heavy
    FROM (SELECT *, if(against_logger(), gap + 1, probability / propensity) AS weight FROM trace)
    GROUP BY policy;
