-- One row per node that ONNX Runtime ran on the CPU.
--   harmless  it only computes shapes
--   host_ns   its time on the host, if there is a profile
--   line      where a log names it, and text what that line says
-- needs: cpu_nodes
SELECT engine, node, op_type, harmless, host_ns, line, text
FROM cpu_nodes
ORDER BY engine, line, node
