-- The whole file's kernels, by time. One row per name.
-- needs: kernel_totals, kernel_classes
SELECT name, class, library, sum(count)::BIGINT AS count, sum(total_ns)::BIGINT AS total_ns
FROM kernel_totals JOIN kernel_classes USING (name)
GROUP BY ALL
ORDER BY total_ns DESC, count DESC, name
