-- Copies that no plugin is to blame for. One row per step, or one in all for a file that has only kernel totals.
--   operator  that of the node that became the copy, if known
--   is_layer  it is a row of a layer list or profile, and no trace shows it
--   what      its nodes or, failing that, its layer or kernels
-- needs: typical_steps, whole_run_kernels
SELECT engine, step, CASE WHEN layer GLOB '* copy' THEN 'Concat' ELSE op_types[1] END AS operator,
    kind = 'layer' AS is_layer, 1 AS launches, cost_ns, nodes, what
FROM typical_steps
WHERE role = 'overhead' AND class = 'copy' AND plugins = []
    -- The advice is for inference runtimes, and no use to a PyTorch program.
    AND (layer IS NOT NULL OR engine NOT IN (SELECT engine FROM typical_steps WHERE library = 'pytorch'))
UNION ALL
SELECT NULL, NULL, NULL, false, sum(count)::BIGINT, sum(total_ns)::BIGINT, [], list(DISTINCT kernel)
FROM whole_run_kernels
WHERE class = 'copy'
HAVING count(*) > 0
ORDER BY engine, step
