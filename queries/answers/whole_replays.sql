-- The chosen engines' CUDA graph replays that were traced without their nodes. One row.
-- needs: inferences
SELECT count(*) AS replays, sum(span_ns)::BIGINT AS span_ns FROM inferences WHERE launches IS NULL
