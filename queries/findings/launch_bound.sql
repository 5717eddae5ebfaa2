-- An eager engine whose GPU waits for the host's launches. The profiler alone lengthens such a span by up to 56%,
-- so that much is discounted unless trtexec's untraced latency is at hand. A graph replay leaves gaps of about 5%.
-- needs: typical_steps, engines
WITH estimates AS (
    SELECT *, coalesce(untraced_ns, span_ns / 1.56) AS real_ns, (real_ns - 1.05 * busy_ns)::BIGINT AS saving_ns
    FROM (SELECT * REPLACE (span_ns - coalesce((SELECT sum(gap_ns) FROM typical_steps s WHERE s.engine = engines.engine AND stall IS NOT NULL), 0) AS span_ns) FROM engines)
)
SELECT engine, []::VARCHAR[] AS nodes, launches, CASE WHEN found_by != 'run' THEN saving_ns END AS cost_ns,
    'The GPU waits for the host to make ' || counted(launches, 'launch', 'launches') || coalesce(': about ' || duration(cost_ns) || ' per inference', '') AS summary,
    [
        'traced: launching takes ' || duration(host_ns) || ' and the span is ' || duration(span_ns) || ', with the GPU busy for ' || duration(busy_ns),
        coalesce('untraced: ' || duration(untraced_ns) || ', and the enqueue takes ' || duration(enqueue_ns),
            CASE found_by WHEN 'run' THEN 'ONNX Runtime''s own profiling adds to this; trace a run without it for the cost' END,
            'the cost is an estimate, after allowing for a profiler that adds 56%; trtexec''s untraced timing would settle it')
    ] AS evidence,
    'Capture the inference in a CUDA graph (trtexec --useCudaGraph; enable_cuda_graph in ONNX Runtime). Expect about ' || duration(1.05 * busy_ns) || '.' AS advice
FROM estimates
WHERE launch_bound AND steady > 0 AND saving_ns > 0.1 * busy_ns AND coalesce(enqueue_ns >= 0.8 * untraced_ns, true)

UNION ALL
SELECT engine, [], NULL, NULL, 'The enqueue takes as long as the inference, so the GPU probably waits for the host',
    ['trtexec: Enqueue Time ' || duration(enqueue_ns) || ', GPU Compute Time ' || duration(untraced_ns)],
    'Try trtexec --useCudaGraph. A trace would show how long the GPU is busy, which is about what a graph takes.'
FROM engines
WHERE mode IS NULL AND enqueue_ns >= 0.95 * untraced_ns AND untraced_ns >= 30000
