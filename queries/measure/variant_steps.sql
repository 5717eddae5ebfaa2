-- The commonest variants, with the mean own time of each step. One row per variant, the commonest first.
--   grids  a digest of its launches' grids, by which its like in another run is found
-- needs: variants, raw_events, marked_inferences, raw_sites
WITH common AS (
    FROM variants WHERE cost_ns IS NOT NULL QUALIFY row_number() OVER (PARTITION BY engine ORDER BY inferences DESC, example) <= 32
), by_site AS (
    SELECT example, site, sum(own_ns) AS own_ns, max(size) FILTER (kind = 0) AS grid
    FROM raw_events
    JOIN (SELECT inference, example FROM marked_inferences JOIN common USING (engine, shape) WHERE in_statistics) USING (inference)
    WHERE kind <= 2
    GROUP BY example, site
)
SELECT common.engine, inferences, cost_ns, spread_ns, span_ns, list(step ORDER BY step) AS steps,
    list((own_ns / inferences)::BIGINT ORDER BY step) AS own_ns, md5(coalesce(string_agg(grid, ' ' ORDER BY step), ''))[:12] AS grids
FROM by_site JOIN raw_sites USING (site) JOIN common USING (example)
GROUP BY common.engine, example, inferences, cost_ns, spread_ns, span_ns
ORDER BY common.engine, inferences DESC, example
