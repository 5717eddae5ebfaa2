-- Waits that faster launching would not shorten. One row per engine that has any.
--   stalled_ns  the gaps before steps that wait for a round trip to the host
-- needs: typical_steps
SELECT engine, coalesce(sum(gap_ns), 0)::BIGINT AS stalled_ns
FROM typical_steps
WHERE stall IS NOT NULL
GROUP BY engine
ORDER BY engine
