-- One row per engine, for findings. Times are medians per inference.
--   total_ns     what the costs in typical_steps add up to
--   untraced_ns  trtexec's GPU Compute Time without a profiler, and enqueue_ns its Enqueue Time
-- needs: typical_steps, engine_rows
-- materialized
SELECT id AS engine, found_by, mode, model, steady, launches, launch_bound,
    busy_ns.median AS busy_ns, span_ns.median AS span_ns, host_ns.median AS host_ns, transfer_ns.median AS transfer_ns,
    untraced.compute_ns.median AS untraced_ns, untraced.enqueue_ns.median AS enqueue_ns,
    (SELECT sum(cost_ns)::BIGINT FROM typical_steps WHERE engine = id) AS total_ns,
    CASE WHEN mode = 'graph-node' THEN 'the span' WHEN found_by = 'layers' THEN 'the layers'' time' ELSE 'GPU time' END AS total_is
FROM engine_rows
