-- Nodes that ONNX Runtime runs on the CPU. A trace shows each as a transfer to the host, an idle GPU and a transfer back.
-- Shape arithmetic is kept there on purpose, and is only mentioned.
-- needs: typical_steps, cpu_nodes, log
WITH stalls AS (
    SELECT engine, sum(gap_ns)::BIGINT AS cost_ns, count(*) AS n, sum(stall.transfers) AS transfers, list(
        coalesce(nullif(fold(stall.nodes), ''), 'before ' || CASE WHEN nodes = [] THEN 'launch ' || (step + 1) ELSE fold(nodes) END) || ': '
        || duration(stall.to_host_ns) || ' to the host, ' || duration(greatest(0, gap_ns - stall.to_host_ns - stall.to_device_ns))
        || ' of idle GPU, ' || duration(stall.to_device_ns) || ' back' ORDER BY gap_ns DESC, step)[:8] AS lines
    FROM typical_steps
    -- Other runtimes also read results back midway, for shapes that depend on the data.
    WHERE stall.nodes != [] OR (stall.to_device_ns > 0 AND engine IN (SELECT engine FROM typical_steps WHERE library = 'onnxruntime'))
    GROUP BY engine
), on_cpu AS (
    SELECT engine, list(node ORDER BY line, node) FILTER (NOT harmless) AS nodes, count(*) FILTER (harmless) AS harmless,
        list(DISTINCT op_type ORDER BY op_type) FILTER (NOT harmless) AS op_types, (sum(host_ns) FILTER (NOT harmless))::BIGINT AS host_ns,
        list(quoted(line, text) ORDER BY line) FILTER (NOT harmless AND line IS NOT NULL) AS lines
    FROM cpu_nodes GROUP BY engine
), copies AS (
    SELECT sum(amount) AS n, list(quoted(line, split_part(text, '. It might', 1)) ORDER BY line)[:2] AS lines FROM log WHERE kind = 'memcpy_count'
)
SELECT coalesce(stalls.engine, on_cpu.engine) AS engine, coalesce(nodes, []) AS nodes, NULL::BIGINT AS launches, coalesce(cost_ns, host_ns) AS cost_ns,
    CASE
        WHEN nodes IS NOT NULL THEN counted(len(nodes), 'node falls', 'nodes fall') || ' back to the CPU (' || array_to_string(op_types, ', ') || ')'
        WHEN stalls.n IS NOT NULL THEN 'Data makes ' || counted(stalls.n, 'round trip') || ' to the host within a run, as for a node on the CPU'
        ELSE 'ONNX Runtime added ' || counted(copies.n, 'Memcpy node') || ', so some nodes run on the CPU'
    END || coalesce(': ' || duration(cost_ns) || ' with ' || counted(transfers, 'transfer'), ': ' || duration(host_ns) || ' on the host, without the transfers', '') AS summary,
    list_concat(stalls.lines, on_cpu.lines[:6], copies.lines, [
        CASE WHEN on_cpu.lines IS NULL AND stalls.n IS NULL THEN fold(nodes) END,
        counted(nullif(harmless, 0), 'more node only computes', 'more nodes only compute') || ' shapes there, which is harmless'
    ]) AS evidence,
    CASE WHEN nodes IS NULL THEN 'To name the nodes, give ONNX Runtime''s profile of the same run, or its log at log_severity_level = 0. '
        ELSE 'There is no CUDA kernel for this operator at this opset and type. ' END
        || 'Use operators that the CUDA provider has, export at another opset, or try a newer ONNX Runtime.' AS advice
FROM stalls FULL JOIN on_cpu ON on_cpu.engine = stalls.engine RIGHT JOIN copies ON true
WHERE nodes IS NOT NULL OR stalls.n IS NOT NULL OR (copies.n > 0 AND harmless IS NULL)
UNION ALL
SELECT NULL, [], NULL, NULL, 'A whole session runs on the CPU', list(quoted(line, text) ORDER BY line),
    'Install the GPU package, name CUDAExecutionProvider among the providers, and look above in the log for why it failed.'
FROM log WHERE kind = 'all_on_cpu' HAVING count(*) > 0
