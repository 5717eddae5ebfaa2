-- The mean own time of each step in the commonest variants. One row per variant.
--   grids  a digest of its launches' grids, by which another run's like variant is found
WITH common AS (
    SELECT engine, shape, example, inferences FROM variants
    QUALIFY row_number() OVER (PARTITION BY engine ORDER BY inferences DESC, example) <= 32
), cells AS (
    SELECT i.engine, shape, step, (sum(own_ns) / any_value(inferences))::BIGINT AS own_ns, max(e.size) FILTER (e.kind = 0) AS grid
    FROM raw_events e JOIN marked_inferences i USING (inference) JOIN common USING (engine, shape) JOIN raw_sites USING (site)
    WHERE i.counted AND e.kind <= 2
    GROUP BY ALL
)
SELECT engine, shape, list(step ORDER BY step) AS steps, list(own_ns ORDER BY step) AS own_ns,
    md5(coalesce(string_agg(grid, ' ' ORDER BY step), ''))[:12] AS grids
FROM cells
GROUP BY engine, shape
