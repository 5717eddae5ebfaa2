-- Busy and span of each inference, in order. One row per inference.
-- needs: inferences
SELECT engine, row_number() OVER (PARTITION BY engine ORDER BY start_ns, inference) AS ordinal, busy_ns, span_ns, steady
FROM inferences
ORDER BY engine, ordinal
