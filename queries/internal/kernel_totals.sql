-- The whole trace's kernels. One row per name. Files that hold only totals take this relation's place.
-- needs: raw_events, strings
SELECT text AS name, count, total_ns
FROM (
    SELECT name AS id, count(*) AS count, sum("end" - start)::BIGINT AS total_ns
    FROM raw_events WHERE is_kernel(kind) GROUP BY name
)
JOIN strings USING (id)
