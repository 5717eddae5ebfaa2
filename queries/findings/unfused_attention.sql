-- Attention is fused when one launch covers both MatMuls of a MatMul … Softmax … MatMul.
-- Without a model, a softmax launch right between two GEMMs stands for such a block.
-- needs: typical_steps, node_rows, engines
WITH members AS (
    SELECT s.engine, attention AS block, step, any_value(cost_ns) AS cost_ns, any_value(precision) AS precision, any_value(library) AS library,
        count(*) FILTER (op_type != 'Softmax') AS matmuls, list(node ORDER BY position) AS nodes
    FROM (SELECT engine, step, cost_ns, precision, library, unnest(nodes) AS node FROM typical_steps WHERE role = 'compute') s
    JOIN node_rows USING (engine, node)
    WHERE attention IS NOT NULL
    GROUP BY s.engine, attention, step
), runs AS (
    SELECT engine, step, class, list({class: class, cost_ns: cost_ns, nodes: nodes, precision: precision, library: library, step: step})
        OVER (PARTITION BY engine ORDER BY step ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS around
    FROM typical_steps SEMI JOIN (FROM engines WHERE model IS NULL) USING (engine)
    WHERE class IN ('gemm', 'softmax', 'attention', 'conv', 'norm') OR in_plugin
), by_order AS (
    SELECT engine, block, s.step, s.cost_ns, s.precision, s.library, (s.class = 'gemm')::INT AS matmuls, s.nodes
    FROM (SELECT engine, step::VARCHAR AS block, unnest(around) AS s FROM runs
        WHERE list_transform(around, lambda s: s.class) = ['gemm', 'softmax', 'gemm'])
    UNION ALL
    SELECT engine, step::VARCHAR, step, NULL, NULL, NULL, 2, [] FROM runs WHERE class = 'attention'
), blocks AS (
    SELECT engine, block, max(matmuls) >= 2 AS fused, count(*) AS launches, sum(cost_ns) AS cost_ns, min(step) AS first,
        once(flatten(list(nodes ORDER BY step))) AS nodes, bool_or(precision IN ('fp32', 'tf32')) AS fp32, bool_or(library = 'onnxruntime') AS ort
    FROM (FROM members UNION ALL FROM by_order)
    GROUP BY engine, block
    HAVING sum(matmuls) >= 2
), inside AS (
    SELECT b.engine, once(flatten(list(s.nodes ORDER BY step))) AS plugins
    FROM blocks b JOIN typical_steps s ON s.engine = b.engine AND in_plugin
    JOIN node_rows n ON n.engine = b.engine AND list_contains(b.nodes, n.node) AND list_has_any(n.consumers, s.nodes)
    WHERE NOT fused GROUP BY b.engine
), totals AS (
    SELECT engine, count(*) AS blocks, count(*) FILTER (NOT fused) AS unfused, (sum(launches) FILTER (NOT fused))::BIGINT AS launches,
        (sum(cost_ns) FILTER (NOT fused))::BIGINT AS cost_ns, avg(cost_ns) FILTER (fused) AS fused_ns,
        flatten(list(nodes ORDER BY first) FILTER (NOT fused)) AS nodes, bool_or(fp32 AND NOT fused) AS fp32, bool_or(ort) AS ort
    FROM blocks GROUP BY engine
)
SELECT engine, nodes || coalesce(plugins, []) AS nodes, t.launches, cost_ns,
    'Attention is not fused in ' || unfused || ' of ' || counted(blocks, 'block') || costing(cost_ns, total_ns, total_is) AS summary,
    [
        t.launches || CASE found_by WHEN 'layers' THEN ' layers' ELSE ' launches' END || ' where ' || unfused || ' would do' || coalesce(': ' || nullif(fold(nodes), ''), ''),
        'a fused block of this engine takes ' || duration(fused_ns) || ', an unfused one ' || duration(cost_ns / unfused),
        CASE WHEN model IS NULL THEN 'This goes by their order; give --onnx to confirm it.' END
    ] AS evidence,
    CASE
        WHEN plugins IS NOT NULL THEN 'The plugin ' || fold(plugins) || ' lies within the block. Move it out, or make it do the whole attention.'
        WHEN ort THEN 'Run the model through onnxruntime.transformers.optimizer, or export it with an Attention operator, and use FP16.'
        WHEN fp32 THEN 'These run in FP32, and TensorRT fuses attention only in FP16, BF16, INT8 and FP8. Build with --fp16.'
        ELSE 'TensorRT fuses it in FP16, BF16, INT8 or FP8, for supported head sizes, with at most a scale and a mask between the MatMuls.'
    END || CASE WHEN fused_ns * unfused < cost_ns THEN ' Fused like the others, they would save about ' || duration(cost_ns - fused_ns * unfused) || '.' ELSE '' END AS advice
FROM totals t JOIN engines USING (engine) LEFT JOIN inside USING (engine)
WHERE unfused > 0 AND (cost_ns IS NULL OR cost_ns >= 0.02 * total_ns)
