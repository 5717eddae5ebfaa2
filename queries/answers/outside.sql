-- Launches in no inference. One row.
--   no_call  those of all launches whose API call the trace lacks
-- needs: raw_events
SELECT count(*) FILTER (inference < 0) AS launches,
    coalesce(sum("end" - start) FILTER (inference < 0), 0)::BIGINT AS gpu_ns,
    count(*) FILTER (call_ns < 0) AS no_call, count(*) AS total
FROM raw_events
WHERE is_launch(kind)
