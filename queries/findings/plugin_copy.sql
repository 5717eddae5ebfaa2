-- Slice and Concat next to a plugin, which TensorRT turns into copies, whether kernels or memcpys.
-- needs: typical_steps, log, engines
WITH copies AS (
    SELECT *, CASE WHEN layer GLOB '* copy' OR list_contains(op_types, 'Concat') THEN 'Concat' ELSE 'Slice' END AS operator
    FROM typical_steps
    WHERE role = 'overhead' AND class = 'copy' AND plugins != []
), by_operator AS (
    SELECT engine, operator, count(*) AS launches, sum(cost_ns)::BIGINT AS cost_ns, count(*) FILTER (kind = 'memcpy') AS memcpys,
        count(*) FILTER (kind = 'kernel') AS kernels, max(bytes) AS bytes, bool_or(serves = []) AS guessed, min(step) AS first,
        once(flatten(list(nodes ORDER BY step))) AS nodes, once(flatten(list(plugins ORDER BY step))) AS plugins
    FROM copies GROUP BY engine, operator
), logged AS (
    SELECT kind, count(*) AS n, min(line) AS line, arg_min(text, line) AS text, list(subject ORDER BY line) AS subjects
    FROM log WHERE kind = 'slice_copy' OR (kind = 'concat_copy' AND detail GLOB '*does not support striding*') GROUP BY kind
), quotes AS (
    SELECT list(quoted(line, text) || CASE WHEN n > 1 THEN ' (and ' || (n - 1) || ' like it)' ELSE '' END ORDER BY line) AS lines FROM logged
)
SELECT engine, once(flatten(list(plugins || nodes ORDER BY first))) AS nodes,
    sum(o.launches)::BIGINT AS launches, sum(cost_ns)::BIGINT AS cost_ns,
    coalesce(sum(o.launches) || ' of ' || e.launches || ' launches', counted(sum(o.launches), 'layer'))
        || CASE sum(o.launches) WHEN 1 THEN ' only copies' ELSE ' only copy' END || ' data for a plugin'
        || costing(sum(cost_ns), total_ns, total_is) AS summary,
    list(
        counted(o.launches, 'copy', 'copies') || coalesce(', ' || duration(cost_ns), '') || ': '
        || CASE operator
            WHEN 'Slice' THEN coalesce(nullif(fold(nodes), ''), 'a Slice') || ' feeds the plugin ' || fold(plugins)
            ELSE 'the plugin ' || fold(plugins) || ' feeds ' || coalesce(nullif(fold(nodes), ''), 'a Concat') END
        || CASE WHEN memcpys > 0 THEN ' (' || counted(kernels, 'kernel') || ', ' || counted(memcpys, 'memcpy') || ' of up to ' || size(bytes) || ')' ELSE '' END
        || CASE WHEN guessed THEN '; this goes by the tensors'' names, and --onnx would confirm it' ELSE '' END
        ORDER BY first
    ) || coalesce(any_value(lines), []) AS evidence,
    'A plugin cannot read or write a view of a tensor, so TensorRT copies. ' || string_agg(
        CASE operator WHEN 'Slice' THEN 'Pass the plugin the whole tensor and an offset' ELSE 'Make the Concat''s parts separate outputs' END
        || ' (saves about ' || counted(o.launches, 'launch', 'launches') || coalesce(', ' || duration(cost_ns), '') || ').', ' ' ORDER BY first
    ) AS advice
FROM by_operator o JOIN engines e USING (engine), quotes
GROUP BY engine, e.launches, total_ns, total_is
HAVING sum(cost_ns) IS NULL OR sum(cost_ns) >= 0.01 * total_ns

UNION ALL
-- A piece of a build log, without the engine's layers. "Does not support striding" is what it says of a plugin.
SELECT NULL, coalesce(any_value(subjects) FILTER (kind = 'slice_copy'), []), sum(n)::BIGINT, NULL,
    'TensorRT added ' || counted(sum(n), 'copy', 'copies') || ' around a layer that cannot use strided tensors, such as a plugin', any_value(lines),
    'A plugin cannot read or write a view of a tensor. Pass it the whole tensor and an offset, and make a Concat''s parts separate outputs.'
FROM logged, quotes
HAVING bool_or(kind = 'concat_copy') AND NOT EXISTS (FROM typical_steps)
