-- Inputs and outputs in pageable host memory, which the driver copies through a staging buffer while the host waits.
-- needs: transfers, marked_inferences, engines
WITH by_inference AS (
    SELECT engine, direction, sum(duration_ns) AS cost_ns, sum(bytes) AS bytes
    FROM transfers WHERE in_statistics AND pageable AND NOT midway
    GROUP BY engine, direction, inference
), directions AS (
    SELECT engine, direction, median(cost_ns) AS cost_ns, median(bytes) AS bytes
    FROM by_inference
    JOIN (SELECT engine, count(*) AS n FROM marked_inferences WHERE in_statistics GROUP BY engine) USING (engine)
    GROUP BY engine, direction, n
    HAVING 2 * count(*) >= n
)
SELECT engine, []::VARCHAR[] AS nodes, NULL::BIGINT AS launches, sum(cost_ns)::BIGINT AS cost_ns,
    'Transfers use pageable memory: ' || duration(sum(cost_ns)) || ' per inference, beside ' || duration(work_ns) || ' of GPU work' AS summary,
    list(direction || ': ' || size(bytes) || ' in ' || duration(cost_ns) || ', ' || round(bytes / cost_ns, 1) || ' GB/s' ORDER BY direction DESC) AS evidence,
    'Allocate the host buffers pinned (cudaMallocHost, or cudaHostRegister), so that copies run at the link''s speed and overlap other work. '
        || 'In ONNX Runtime, bind inputs and outputs with IOBinding.' AS advice
FROM directions JOIN (SELECT engine, coalesce(busy_ns, span_ns) AS work_ns FROM engines WHERE steady > 0) USING (engine)
GROUP BY engine, work_ns
HAVING sum(cost_ns) >= greatest(20000, 0.1 * work_ns)
