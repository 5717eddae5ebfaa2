-- The launches and the transfers of each inference of $engine that enters the statistics. One row.
SELECT coalesce(list(launches) FILTER (measured), []) AS launches, coalesce(list(transfers) FILTER (counted), []) AS transfers
FROM marked_inferences
WHERE engine = $engine
