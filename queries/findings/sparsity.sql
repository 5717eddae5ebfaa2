-- Which nodes really run sparse kernels, and which were meant to and do not.
-- needs: typical_steps, log, engines
WITH gemms AS (
    SELECT engine, step, what, cost_ns, kernel, class = 'sparse_gemm' OR regexp_matches(coalesce(tactic, name), 'sparse_conv|sptensor') AS sparse
    FROM typical_steps
    WHERE class IN ('sparse_gemm', 'gemm', 'conv') AND (sparse OR regexp_matches(array_to_string(op_types, ' '), '(?i)sparse'))
), left_out AS (
    SELECT subject, any_value(nodes) AS nodes, min(line) AS line FROM log
    WHERE kind = 'sparse_eligible' AND subject NOT IN (SELECT subject FROM log WHERE kind = 'sparse_picked')
    GROUP BY subject
)
SELECT engine, once(flatten(list(what ORDER BY step))) AS nodes, count(*) AS launches, sum(cost_ns)::BIGINT AS cost_ns,
    counted(len(once(flatten(list(what)))), 'node runs', 'nodes run') || CASE WHEN sparse THEN ' sparse kernels' ELSE ' dense kernels, though named sparse' END
        || costing(sum(cost_ns), total_ns, total_is) AS summary,
    [fold(flatten(list(what ORDER BY step))), 'kernel ' || arg_max(kernel, coalesce(cost_ns, 0))] AS evidence,
    CASE WHEN sparse THEN 'Keep it so with a budget limit: metric = "launches", class = "sparse_gemm", min = ' || count(*) || '.'
        ELSE 'The plugin fell back to a dense GEMM. Check that its weights have the 2:4 pattern, and that cuSPARSELt supports this GPU, type and shape.' END AS advice
FROM gemms JOIN engines USING (engine)
GROUP BY engine, sparse, total_ns, total_is

UNION ALL
SELECT NULL, once(flatten(list(nodes ORDER BY line, subject))), NULL, NULL,
    counted(count(*), 'layer was', 'layers were') || ' eligible for sparse math and not picked',
    [quoted(min(line), fold(list(subject ORDER BY line, subject))),
        (SELECT 'picked: ' || fold(list(subject ORDER BY line, subject)) FROM log WHERE kind = 'sparse_picked')],
    'TensorRT picks a sparse kernel only where it timed faster than the dense one, which takes many channels or a large batch, in FP16 or INT8.'
FROM left_out
HAVING count(*) > 0
