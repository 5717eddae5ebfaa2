-- The steps that run the model's attention blocks. One row per block and step.
--   block    the block's Softmax
--   matmuls  how many of the block's two MatMuls the step covers
--   nodes    the step's nodes within the block
-- needs: typical_steps, node_rows
SELECT engine, attention AS block, step, cost_ns, precision, library,
    count(*) FILTER (op_type != 'Softmax') AS matmuls, list(node ORDER BY position) AS nodes
FROM (SELECT engine, step, cost_ns, precision, library, unnest(nodes) AS node FROM typical_steps WHERE role = 'compute')
JOIN node_rows USING (engine, node)
WHERE attention IS NOT NULL
GROUP BY ALL
ORDER BY engine, step, block
