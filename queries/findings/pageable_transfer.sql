-- Inputs and outputs in pageable host memory. One row per engine and direction, over the inferences in the statistics.
--   seen        inferences that have such transfers
--   inferences  all of the engine's
--   cost_ns     the median of their time per inference, and bytes that of their size
-- needs: inference_transfers, marked_inferences
WITH by_inference AS (
    SELECT engine, direction, sum(duration_ns) AS inference_ns, sum(bytes) AS inference_bytes
    FROM inference_transfers
    WHERE in_statistics AND pageable AND NOT midway
    GROUP BY engine, direction, inference
)
SELECT engine, direction, count(*) AS seen, inferences, median(inference_ns) AS cost_ns,
    median(inference_bytes) AS bytes, round(bytes / cost_ns, 1) AS gb_per_s
FROM by_inference
JOIN (SELECT engine, count(*) AS inferences FROM marked_inferences WHERE in_statistics GROUP BY engine) USING (engine)
GROUP BY engine, direction, inferences
ORDER BY engine, direction DESC
