-- One row per engine. Times are medians per inference. The other columns are those of results.Engine.
--   untraced_ns  trtexec's GPU Compute Time without a profiler
--   enqueue_ns   its Enqueue Time
-- needs: engine_rows
SELECT id AS engine, found_by, mode, model, steady, launches, launch_bound,
    busy_ns.median AS busy_ns, span_ns.median AS span_ns, host_ns.median AS host_ns,
    untraced.compute_ns.median AS untraced_ns, untraced.enqueue_ns.median AS enqueue_ns
FROM engine_rows
ORDER BY engine
