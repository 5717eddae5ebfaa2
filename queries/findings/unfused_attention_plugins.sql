-- Plugins that read from within an attention block. One row per plugin step and node that feeds it.
--   source   the block's node
--   plugins  the step's nodes
-- needs: typical_steps, node_rows
SELECT s.engine, n.node AS source, s.nodes AS plugins
FROM typical_steps s JOIN node_rows n ON n.engine = s.engine AND list_has_any(n.consumers, s.nodes)
WHERE in_plugin AND attention IS NOT NULL
ORDER BY s.engine, step, source
