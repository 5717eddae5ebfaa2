-- The steps whose order shows attention blocks where there is no model. One row per step.
-- needs: typical_steps
SELECT engine, step,
    -- A convolution may run as a GEMM, but it multiplies by weights, as neither MatMul of attention does.
    CASE WHEN class = 'gemm' AND (layer_type GLOB '*Convolution' OR list_contains(op_types, 'Conv')) THEN 'conv'
        ELSE class END AS class,
    cost_ns, precision, library, nodes
FROM typical_steps
WHERE class IN ('gemm', 'softmax', 'attention', 'conv', 'norm') OR in_plugin
ORDER BY engine, step
