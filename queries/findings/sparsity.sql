-- GEMMs and convolutions that run a sparse kernel, or whose operator is named sparse. One row per step.
--   sparse  its kernel really is
--   what    its nodes or, failing that, its layer or kernel
-- needs: typical_steps
SELECT engine, step, what, cost_ns, kernel,
    class = 'sparse_gemm' OR regexp_matches(coalesce(tactic, name), 'sparse_conv|sptensor') AS sparse
FROM typical_steps
WHERE class IN ('sparse_gemm', 'gemm', 'conv')
    AND (sparse OR regexp_matches(array_to_string(op_types, ' '), '(?i)sparse'))
ORDER BY engine, step
