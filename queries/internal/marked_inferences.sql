-- The timeline's inferences, with the warm-up told apart. One row per inference. -1 becomes NULL here.
--   in_statistics   it enters the statistics: it is steady, or its engine has none that is
--   gives_steps  it gives the steps: it is in the statistics and shows its launches, or none there does
-- needs: raw_inferences, warmup
-- materialized
WITH flagged AS (
    SELECT raw_inferences.* REPLACE (
            nullif(busy_ns, -1) AS busy_ns, nullif(period_ns, -1) AS period_ns,
            nullif(launches, -1) AS launches, nullif(kernels, -1) AS kernels),
        ordinal >= warmup.count AND elapsed_ns >= warmup.ns AS steady
    FROM raw_inferences, warmup
), engines_with AS (
    SELECT engine, bool_or(steady) AS any_steady, bool_or(steady AND busy_ns IS NOT NULL) AS any_shown FROM flagged GROUP BY engine
)
SELECT flagged.*, steady OR NOT any_steady AS in_statistics, busy_ns IS NOT NULL AND (steady OR NOT any_shown) AS gives_steps
FROM flagged JOIN engines_with USING (engine)
