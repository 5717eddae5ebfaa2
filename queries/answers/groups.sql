-- Steps that carry out the same nodes, together. One row per engine and group, the costliest first.
--   label  the layer or kernel of a step with no nodes
--   class  that of its costliest step; likewise bound and its percentages
-- needs: step_records
SELECT engine, nodes, serves, role,
    CASE WHEN nodes = [] AND serves = [] THEN
        coalesce(myelin_op, CASE WHEN kind = 'layer' OR foreign_node IS NULL THEN layer END, kernel)
    END AS label,
    CASE WHEN any_value(kind) != 'layer' THEN count(*) FILTER (typical) END AS launches,
    sum(own_ns)::BIGINT AS own_ns, sum(host_ns)::BIGINT AS host_ns,
    first(inferred ORDER BY len(inferred), step) AS inferred,
    first(class ORDER BY own_ns DESC, step) AS class, first(ncu.bound ORDER BY own_ns DESC, step) AS bound,
    first(ncu.memory_pct ORDER BY own_ns DESC, step) AS memory_pct,
    first(ncu.compute_pct ORDER BY own_ns DESC, step) AS compute_pct
FROM step_records
GROUP BY engine, nodes, serves, role, label
ORDER BY engine, own_ns DESC, host_ns DESC, min(step)
