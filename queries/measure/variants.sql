-- An engine's inferences that share one sequence of kernels and grids. One row per variant, the commonest first.
--   cost_ns    the median of busy plus transfer time
--   spread_ns  the width of the middle half of those
-- needs: marked_inferences
-- materialized
SELECT engine, shape, count(*) AS inferences, any_value(launches) AS launches, stats(busy_ns) AS busy_ns,
    round(median(span_ns))::BIGINT AS span_ns, round(median(busy_ns + transfer_ns))::BIGINT AS cost_ns,
    quantile_disc(busy_ns + transfer_ns, 0.75) - quantile_disc(busy_ns + transfer_ns, 0.25) AS spread_ns, min(inference) AS example
FROM marked_inferences
WHERE in_statistics
GROUP BY engine, shape
ORDER BY engine, inferences DESC, example
