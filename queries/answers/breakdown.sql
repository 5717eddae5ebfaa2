-- Steps by layer, op_type or module, as $by says. One row per engine and key, the costliest first.
-- A fused step is never divided: it counts under all its operators together, and under the module that holds all its nodes.
-- needs: step_records
SELECT engine, CASE
        WHEN $by = 'layer' THEN coalesce(layer, '(no layer)')
        WHEN $by = 'module' THEN coalesce(module, CASE role WHEN 'overhead' THEN '(overhead)' ELSE '(unknown)' END)
        WHEN op_types != [] THEN array_to_string(op_types, ' + ')
        WHEN role = 'overhead' THEN '(' || class || ')'
        ELSE '(unknown)'
    END AS key,
    CASE WHEN any_value(kind) != 'layer' THEN count(*) FILTER (typical) END AS launches,
    sum(own_ns)::BIGINT AS own_ns, sum(host_ns)::BIGINT AS host_ns
FROM step_records
GROUP BY engine, key
ORDER BY engine, own_ns DESC, host_ns DESC, min(step)
