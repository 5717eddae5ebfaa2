-- Copies next to a plugin, whether kernels or memcpys. One row per step.
--   operator  Concat or Slice
--   plugins   those that it copies for
--   guessed   the plugin is known only from the tensor's name
-- needs: typical_steps
SELECT engine, step, CASE WHEN layer GLOB '* copy' OR list_contains(op_types, 'Concat') THEN 'Concat' ELSE 'Slice' END
    AS operator, kind, cost_ns, bytes, nodes, plugins, serves = [] AS guessed
FROM typical_steps
WHERE role = 'overhead' AND class = 'copy' AND plugins != []
ORDER BY engine, step
