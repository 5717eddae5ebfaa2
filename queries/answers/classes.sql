-- Time and launches by class, for a typical inference. One row per engine and class.
--   launches  launches of this class per inference; NULL for a file of layers
--   own_ns    their share of GPU busy time
-- needs: step_records
SELECT engine, class, CASE WHEN any_value(kind) != 'layer' THEN count(*) FILTER (typical) END AS launches,
    sum(own_ns)::BIGINT AS own_ns
FROM step_records
GROUP BY engine, class
ORDER BY engine, own_ns DESC, count(*) DESC, class
