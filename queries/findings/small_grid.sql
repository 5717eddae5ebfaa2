-- Products, with the size of their grids. One row per step.
--   blocks  the most that it ever launches
--   alone   kernels of other streams run during less than half its time, in the seven or eight inferences at mid-run
-- needs: typical_steps, raw_events, raw_step_kernels, marked_inferences
WITH grids AS (  -- a kernel's size is its grid, packed as in records/events.py
    SELECT engine, step, max((e.size >> 32) * ((e.size >> 16) & 65535) * (e.size & 65535)) AS blocks
    FROM (SELECT DISTINCT step_kernel, size FROM raw_events WHERE is_kernel(kind)) e
    JOIN raw_step_kernels USING (step_kernel)
    GROUP BY engine, step
), sampled AS (
    SELECT inference, start_ns, start_ns + span_ns AS end_ns FROM marked_inferences WHERE gives_steps
    QUALIFY abs(row_number() OVER (PARTITION BY engine ORDER BY start_ns) - count(*) OVER (PARTITION BY engine) / 2) < 4
), nearby AS MATERIALIZED (
    SELECT inference, step_kernel, device, stream, start, "end" FROM raw_events
    WHERE is_kernel(kind) AND "end" > (SELECT min(start_ns) FROM sampled) AND start < (SELECT max(end_ns) FROM sampled)
), launches AS (
    SELECT * FROM nearby SEMI JOIN sampled USING (inference)
), beside AS (
    SELECT own.step_kernel, sum(least(own."end", other."end") - greatest(own.start, other.start)) FILTER (
        own.device = other.device AND own.stream != other.stream
    ) AS shared_ns
    FROM launches own JOIN nearby other ON other.start < own."end" AND other."end" > own.start
    GROUP BY own.step_kernel
), alone AS (
    SELECT engine, step
    FROM (SELECT step_kernel, sum("end" - start) AS duration_ns FROM launches GROUP BY step_kernel)
    JOIN beside USING (step_kernel)
    JOIN raw_step_kernels USING (step_kernel)
    GROUP BY engine, step
    HAVING 2 * coalesce(sum(shared_ns), 0) < sum(duration_ns)
)
SELECT engine, step, cost_ns, nodes, what, blocks, alone.step IS NOT NULL AS alone
FROM typical_steps JOIN grids USING (engine, step) LEFT JOIN alone USING (engine, step)
WHERE class IN ('conv', 'gemm', 'sparse_gemm', 'attention') AND cost_ns IS NOT NULL
ORDER BY engine, step
