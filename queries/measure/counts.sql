-- The launches and the transfers of each inference of $engine that enters the statistics. One row.
-- needs: marked_inferences
SELECT coalesce(list(launches) FILTER (gives_steps), []) AS launches, coalesce(list(transfers) FILTER (in_statistics), []) AS transfers
FROM marked_inferences
WHERE engine = $engine
