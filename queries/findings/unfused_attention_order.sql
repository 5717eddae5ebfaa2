-- The steps whose order shows attention blocks where there is no model. One row per step.
-- needs: typical_steps
SELECT engine, step, class, cost_ns, precision, library, nodes
FROM typical_steps
WHERE class IN ('gemm', 'softmax', 'attention', 'conv', 'norm') OR in_plugin
ORDER BY engine, step
