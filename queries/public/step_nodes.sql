-- One row per step and ONNX node. A fused step's time belongs to all its nodes together: do not sum it over them.
--   engine    the engine's number
--   step      with engine, joins steps
--   node      with engine, joins nodes
--   relation  named, inferred, or serves for a node that an overhead step works for
-- needs: step_records
SELECT engine, step, node, CASE WHEN list_contains(inferred, node) THEN 'inferred' ELSE 'named' END AS relation
FROM (SELECT engine, step, inferred, unnest(nodes) AS node FROM step_records)
UNION ALL
SELECT engine, step, unnest(serves), 'serves' FROM step_records
