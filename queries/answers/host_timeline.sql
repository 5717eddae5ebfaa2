-- The program's closed ranges and its CUDA calls, in order of their start, the outer before the inner.
-- needs: ranges, calls
SELECT 'ranges' AS track, text AS name, pid, tid, start_ns, duration_ns, request FROM ranges WHERE end_ns IS NOT NULL
UNION ALL
SELECT 'calls', coalesce(name, 'CUDA call'), pid, tid, start_ns, duration_ns, request FROM calls
ORDER BY start_ns, duration_ns DESC, pid, tid, track, name
