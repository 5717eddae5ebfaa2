-- Every request with the time of each of its parts, in order of its start.
-- needs: requests, request_parts
WITH totals AS (SELECT request, part, sum(ns)::BIGINT AS ns FROM request_parts GROUP BY ALL),
listed AS (SELECT request, list({part: part, ns: ns} ORDER BY ns DESC, part) AS parts FROM totals GROUP BY request)
SELECT name, pid, start_ns, end_ns, steady, latency_ns, queued_ns, cause, cause_at, coalesce(parts, []) AS parts
FROM requests LEFT JOIN listed USING (request)
ORDER BY start_ns, request
