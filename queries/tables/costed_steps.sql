-- The steps of a typical inference with all that is known of them, for findings. The fields of drafts.py, and:
--   cost_ns  own time and, in a graph replay, the gap before it; other gaps are mostly the profiler's
--   plugins  the plugins among the nodes that it serves
--   what     its nodes or, failing that, its layer or kernel, as a list
SELECT drafts.*, own_ns + CASE WHEN mode = 'graph-node' THEN gap_ns ELSE 0 END AS cost_ns,
    CASE WHEN nodes != [] THEN nodes ELSE [coalesce(myelin_op, layer, name)] END AS what,
    list_filter(serves, lambda node: list_contains(all_plugins, node)) AS plugins
FROM drafts
JOIN engine_rows ON id = drafts.engine
LEFT JOIN (SELECT engine, list(node) AS all_plugins FROM node_rows WHERE is_plugin GROUP BY engine) USING (engine)
WHERE typical
