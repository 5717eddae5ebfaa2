-- Pads that take a real share. A Conv can absorb only padding with zeros.
-- needs: node_rows, typical_steps, whole_run_kernels, cost_totals
WITH pad_nodes AS (
    SELECT pad.engine, pad.node, pad.mode, bool_and(later.op_type IN ('Conv', 'MaxPool', 'AveragePool')) AS before_conv
    FROM (SELECT engine, node, mode, unnest(consumers) AS consumer FROM node_rows WHERE op_type = 'Pad') pad
    JOIN node_rows later ON later.engine = pad.engine AND later.node = consumer
    GROUP BY ALL
), pads AS (
    SELECT s.engine, step, cost_ns, what, nodes, n.mode, 1 AS launches,
        before_conv, before_conv AND coalesce(n.mode, 'constant') = 'constant' AS absorbable
    FROM typical_steps s LEFT JOIN pad_nodes n ON n.engine = s.engine AND n.node = s.nodes[1]
    WHERE class = 'pad' AND cost_ns > 0
    UNION ALL BY NAME
    SELECT total_ns AS cost_ns, [kernel] AS what, []::VARCHAR[] AS nodes, count AS launches
    FROM whole_run_kernels WHERE class = 'pad'
)
SELECT engine, once(flatten(list(nodes ORDER BY step))) AS nodes, sum(launches)::BIGINT AS launches, sum(cost_ns)::BIGINT AS cost_ns,
    counted(sum(launches), 'launch only pads', 'launches only pad') || costing(sum(cost_ns), total_ns, total_is) AS summary,
    list(fold(what) || ': ' || duration(cost_ns) || coalesce(', mode ' || mode, '') ORDER BY cost_ns DESC, step)[:3] AS evidence,
    concat_ws(' ',
        CASE WHEN bool_or(absorbable) THEN 'The next Conv or pool could absorb ' || count(*) FILTER (absorbable) || ' of them, if the value is 0: '
            || 'move the padding into its pads attribute (saves about ' || duration(sum(cost_ns) FILTER (absorbable)) || ').' END,
        CASE WHEN bool_or(before_conv AND NOT absorbable) THEN 'A Conv pads only with zeros, so it cannot absorb '
            || CASE WHEN bool_and(before_conv AND NOT absorbable) THEN 'these' ELSE count(*) FILTER (before_conv AND NOT absorbable) || ' of them' END
            || '. If the model can be trained with zero padding, that saves about '
            || duration(sum(cost_ns) FILTER (before_conv AND NOT absorbable)) || '.' END,
        CASE WHEN count(absorbable) = 0 THEN 'A Conv can absorb padding with zeros in its pads attribute, but not reflect or edge padding. '
            || 'A trace with --onnx shows which these are.'
        WHEN NOT bool_or(before_conv) THEN 'No Conv follows that could absorb them. Pad once, where the input is prepared.' END
    ) AS advice
FROM pads JOIN cost_totals ON engine_id IS NOT DISTINCT FROM engine
GROUP BY engine, total_ns, total_is
HAVING sum(cost_ns) >= 0.04 * total_ns
