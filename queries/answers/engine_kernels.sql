-- The kernels within the chosen engines' inferences, by time. One row per name.
-- needs: raw_events, strings, inferences, kernel_classes
SELECT text AS name, class, library, count(*) AS count, sum("end" - start)::BIGINT AS total_ns
FROM raw_events
SEMI JOIN inferences USING (inference)
JOIN strings ON raw_events.name = strings.id
JOIN kernel_classes ON kernel_classes.name = text
WHERE is_kernel(kind)
GROUP BY ALL
ORDER BY total_ns DESC, count DESC, text
