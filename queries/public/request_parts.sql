-- One row per request, part and name. They add up to its latency_ns. A request that no work can be tied to has none.
--   request  joins requests
--   part     gpu, transfer, contention, profiler, allocation, sync, launch or host
--   name     the engine, the other work's kernel, the CUDA call or the program's innermost range
--   ns       the request's time in it
-- needs: raw_request_parts, request_strings, part_names
SELECT p.request, parts.text AS part, nullif(names.text, '') AS name, sum(p.ns)::BIGINT AS ns
FROM raw_request_parts p
JOIN part_names parts ON parts.id = p.part
JOIN request_strings names ON names.id = p.name
GROUP BY ALL
