-- One row per request, as `traceq latency` finds them, the warm-up included.
--   request      its number in the whole trace
--   name         its range's text, or the inference that it is
--   steady       the figures of `latency` are of these: past the warm-up, and of a chosen engine
--   pid          the process that served it
--   tid          the thread that began it
--   start_ns     when it began
--   end_ns       when it ended
--   latency_ns   end minus start, less queued_ns; the profiler's stalls are in it
--   queued_ns    without ranges, its wait behind the same engine's previous inference
--   inferences   a list of its inferences; unnest it to join inferences or launches
--   slow         it is half as long again as the median, and beyond the usual spread
--   excess_ns    for a slow one, how much longer than the median it took, less the profiler's stalls
--   cause        for a slow one: a part, variant or pageable-transfer
--   cause_at     the range, call, kernel or node to look at
--   cause_ns     the time that the cause accounts for
-- needs: raw_requests, request_strings, request_inferences, slow_requests
WITH held AS (SELECT request, list(inference ORDER BY inference) AS inferences FROM request_inferences GROUP BY request)
SELECT request, coalesce(nullif(names.text, ''), 'inference ' || r.inference) AS name, r.steady::BOOLEAN AS steady,
    pid_of(r.thread) AS pid, tid_of(r.thread) AS tid, r.start AS start_ns, r."end" AS end_ns, r.latency_ns, r.queued_ns,
    coalesce(held.inferences, []) AS inferences,
    r.slow::BOOLEAN AS slow, s.excess_ns, s.cause, s."where" AS cause_at, s.cause_ns
FROM raw_requests r
JOIN request_strings names ON names.id = r.text
LEFT JOIN held USING (request)
LEFT JOIN slow_requests s USING (request)
