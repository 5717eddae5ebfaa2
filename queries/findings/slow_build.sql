-- Where a build of two minutes or more spent its time. The cost is the slowest layer's, in the build, not per inference.
-- needs: log
WITH timed AS (
    SELECT subject, nodes, line, amount, coalesce(skipped, 0) AS skipped
    FROM log LEFT JOIN (SELECT subject, amount AS skipped FROM log WHERE kind = 'skipped_tactics') USING (subject)
    WHERE kind = 'layer_time'
), whole AS (
    SELECT greatest(max(amount) FILTER (kind = 'build_time'), sum(amount) FILTER (kind = 'layer_time'))::BIGINT AS build_ns FROM log
)
SELECT NULL::BIGINT AS engine, coalesce(arg_max(nodes, amount), []) AS nodes, NULL::BIGINT AS launches, coalesce(max(amount), build_ns) AS cost_ns,
    'The build took ' || duration(build_ns) || coalesce(', ' || percent(max(amount), build_ns) || ' of it timing one '
        || CASE WHEN arg_max(subject, amount) GLOB '{ForeignNode*' THEN 'ForeignNode' ELSE 'layer' END, '') AS summary,
    list(duration(amount) || ', from line ' || line || ': ' || subject || coalesce(' (' || counted(nullif(skipped, 0), 'tactic') || ' skipped)', '') ORDER BY amount DESC, line)[:5] AS evidence,
    'Keep a timing cache between builds (trtexec --timingCacheFile), allow fewer precisions and profiles, or lower --builderOptimizationLevel while you iterate.'
        || CASE WHEN count(amount) = 0 THEN ' A --verbose log would show the layers.' ELSE '' END AS advice
FROM whole LEFT JOIN timed ON true
GROUP BY build_ns
HAVING build_ns >= 120e9
