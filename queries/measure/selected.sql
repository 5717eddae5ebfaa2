-- Launches and own time of the chosen sites, summed within each measured inference of $engine. One row.
-- needs: raw_events, chosen_sites, marked_inferences
WITH picked AS (
    SELECT inference, count(*) AS launches, sum(own_ns)::BIGINT AS own_ns
    FROM raw_events SEMI JOIN chosen_sites USING (site) WHERE kind <= 2 GROUP BY inference
)
SELECT list(coalesce(picked.launches, 0)) AS launches, list(coalesce(own_ns, 0)) AS own_ns, list(busy_ns) AS busy_ns
FROM marked_inferences LEFT JOIN picked USING (inference)
WHERE gives_steps AND engine = $engine
