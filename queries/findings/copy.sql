-- Copies that no plugin is to blame for, where they take a real share.
-- needs: typical_steps, whole_run_kernels, cost_totals
WITH copies AS (
    SELECT engine, any_value(kind) AS kind, count(*) AS launches, sum(cost_ns)::BIGINT AS cost_ns,
        CASE WHEN layer GLOB '* copy' THEN 'Concat' ELSE coalesce(op_types[1], 'no node') END AS operator,
        once(flatten(list(nodes ORDER BY step))) AS nodes, once(flatten(list(what ORDER BY step))) AS what
    FROM typical_steps
    WHERE role = 'overhead' AND class = 'copy' AND plugins = []
        -- The advice is for inference runtimes, and no use to a PyTorch program.
        AND (layer IS NOT NULL OR engine NOT IN (SELECT engine FROM typical_steps WHERE library = 'pytorch'))
    GROUP BY engine, operator
    UNION ALL
    SELECT NULL, 'kernel', sum(count)::BIGINT, sum(total_ns)::BIGINT, 'no node', [], list(DISTINCT kernel)
    FROM whole_run_kernels WHERE class = 'copy' HAVING count(*) > 0
)
SELECT engine, flatten(list(nodes ORDER BY operator)) AS nodes, sum(c.launches)::BIGINT AS launches, sum(cost_ns)::BIGINT AS cost_ns,
    CASE any_value(kind) WHEN 'layer' THEN counted(sum(c.launches), 'layer only moves', 'layers only move') ELSE counted(sum(c.launches), 'launch only copies', 'launches only copy') END
        || ' data' || costing(sum(cost_ns), total_ns, total_is) AS summary,
    list(counted(c.launches, 'copy', 'copies') || coalesce(', ' || duration(cost_ns), '') || ': ' || fold(what) ORDER BY cost_ns DESC, operator)
        || [CASE any_value(kind) WHEN 'layer' THEN 'This goes by the layers'' names; only a trace shows which kernels they ran.' END] AS evidence,
    'A Slice, Split or Concat is free only when its neighbours can work on a view, in one format. Split along an outer axis at multiples '
        || 'of 8 channels (32 for INT8), or replace a Split after a Conv with two Convs. A verbose build log gives the reason for each copy.' AS advice
FROM copies c JOIN cost_totals w ON w.engine_id IS NOT DISTINCT FROM c.engine
GROUP BY engine, total_ns, total_is
HAVING sum(cost_ns) >= 0.1 * total_ns OR (sum(cost_ns) IS NULL AND sum(c.launches) >= greatest(4, 0.1 * any_value(w.steps)))
