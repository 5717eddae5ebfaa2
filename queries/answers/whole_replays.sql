-- CUDA graph replays that were traced without their nodes. A row for those of the chosen engines, and one for others.
-- needs: raw_events, inferences
SELECT inference IN (SELECT inference FROM inferences) AS in_engine,
    count(*) AS replays, sum("end" - start)::BIGINT AS span_ns
FROM raw_events
WHERE is_whole_replay(kind)
GROUP BY in_engine
