-- An engine's inferences that share one sequence of kernels and grids. One row per variant, the commonest first.
-- needs: marked_inferences
SELECT engine, count(*) AS inferences, any_value(launches) AS launches, stats(busy_ns) AS busy_ns,
    min(inference) AS first
FROM marked_inferences
WHERE in_statistics
GROUP BY engine, variant
ORDER BY engine, inferences DESC, first
