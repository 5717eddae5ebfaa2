-- Copies between host and device. One row per copy that belongs to an inference.
--   midway  it lies between two of the inference's launches
-- needs: raw_events, marked_inferences
-- materialized
SELECT i.engine, i.inference, i.in_statistics,
    CASE WHEN is_to_device(e.kind) THEN 'host-to-device' ELSE 'device-to-host' END AS direction,
    e.start AS start_ns, e."end" - e.start AS duration_ns, e.size AS bytes,
    e.pageable::BOOLEAN AS pageable, e.step_kernel >= 0 AS midway
FROM raw_events e JOIN marked_inferences i USING (inference)
WHERE is_to_device(e.kind) OR is_to_host(e.kind)
