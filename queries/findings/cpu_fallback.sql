-- Round trips to the host within an inference. One row per step that waits for one, the longest wait first.
--   nodes      the waiting step's
--   cpu_nodes  those that ran on the CPU meanwhile, if known
--   gap_ns     the whole wait, which holds to_host_ns and to_device_ns
-- needs: typical_steps
SELECT engine, step, nodes, stall.nodes AS cpu_nodes, gap_ns, stall.transfers, stall.to_host_ns, stall.to_device_ns
FROM typical_steps
WHERE stall.nodes != []
    -- Other runtimes also read results back midway, for shapes that depend on the data.
    OR (stall.to_device_ns > 0 AND engine IN (SELECT engine FROM typical_steps WHERE library = 'onnxruntime'))
ORDER BY engine, gap_ns DESC, step
