-- A plugin with a ForeignNode on either side. Myelin would have compiled the two as one, and fuses nothing across the cut.
-- Regions without a GEMM have little to lose, and a cut that makes TensorRT move no data is let be.
-- needs: typical_steps, engines
WITH regions AS (
    SELECT engine, foreign_node, bool_or(class IN ('gemm', 'attention', 'conv') OR layer = foreign_node AND kind = 'layer') AS heavy
    FROM typical_steps WHERE foreign_node IS NOT NULL GROUP BY ALL
), work AS (
    SELECT engine, step, in_plugin, what, cost_ns,
        lag(CASE WHEN NOT in_plugin THEN {step: step, region: foreign_node, heavy: heavy} END IGNORE NULLS) OVER sequence AS before,
        lead(CASE WHEN NOT in_plugin THEN {step: step, region: foreign_node, heavy: heavy} END IGNORE NULLS) OVER sequence AS after
    FROM typical_steps LEFT JOIN regions USING (engine, foreign_node)
    WHERE role = 'compute'
    WINDOW sequence AS (PARTITION BY engine ORDER BY step)
), cuts AS (
    SELECT engine, before.step AS opens, after.step AS closes, flatten(list(what ORDER BY step)) AS plugins, sum(cost_ns) AS own_ns
    FROM work WHERE in_plugin AND before.heavy AND after.heavy AND before.region != after.region
    GROUP BY engine, opens, closes
), moves AS (
    SELECT cuts.engine, count(*) AS launches, sum(cost_ns)::BIGINT AS cost_ns
    FROM cuts JOIN typical_steps s ON s.engine = cuts.engine AND step > opens AND step < closes AND role = 'overhead' AND class != 'other'
    GROUP BY cuts.engine
)
SELECT engine, once(flatten(list(plugins ORDER BY opens))) AS nodes, moves.launches, cost_ns,
    counted(count(*), 'plugin cuts', 'plugins cut') || ' a ForeignNode into ' || (count(*) + 1) || ' pieces'
        || replace(costing(cost_ns, total_ns, total_is), ': ', ': at least ') AS summary,
    [
        fold(once(flatten(list(plugins ORDER BY opens)))) || ' between ForeignNodes' || coalesce('; their own work takes ' || duration(sum(own_ns)), ''),
        counted(moves.launches, 'reformat or move', 'reformats and moves') || ' at the cuts' || coalesce(', ' || duration(cost_ns), '')
            || '; a reformat finding counts some of them too'
    ] AS evidence,
    'Nothing is fused across a plugin. Write it with standard operators, or move it to where the graph is cut anyway. '
        || 'For the whole cost, with the lost fusions, run traceq diff against a build without it.' AS advice
FROM cuts JOIN engines USING (engine) LEFT JOIN moves USING (engine)
GROUP BY engine, moves.launches, cost_ns, total_ns, total_is
HAVING total_ns IS NULL OR cost_ns >= 0.02 * total_ns
