-- Kernel totals with their classes, for findings on a file that shows no engines. Empty otherwise.
--   kernel  its name without namespace or arguments
-- needs: totals_without_engines, kernel_classes
SELECT name, regexp_extract(name, '(\w+)(<|\(|$)', 1) AS kernel, class, library, count, total_ns
FROM totals_without_engines JOIN kernel_classes USING (name)
