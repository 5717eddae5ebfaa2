-- Launches that only change a tensor's type or layout, by who forces them.
-- needs: typical_steps, log, engines
WITH placed AS (
    SELECT *, min(step) FILTER (role = 'compute' AND class != 'other') OVER (PARTITION BY engine) AS first_work,
        max(step) FILTER (role = 'compute') OVER (PARTITION BY engine) AS last_work
    FROM typical_steps
), reformats AS (
    SELECT engine, step, kind, cost_ns, coalesce(conversion, logged.detail) AS conversion, logged.line,
        CASE WHEN role = 'compute' THEN nodes WHEN plugins != [] THEN plugins ELSE serves END AS nodes,
        CASE
            WHEN library = 'cudnn' THEN 'cudnn'
            WHEN layer GLOB '*Network Input*' OR (step < first_work AND foreign_node IS NULL) THEN 'input'
            WHEN layer GLOB '*Network Output*' OR (step > last_work AND foreign_node IS NULL) THEN 'output'
            WHEN plugins != [] THEN 'plugin'
            ELSE 'neighbours'
        END AS cause,
        CASE cause WHEN 'input' THEN inputs[1] WHEN 'output' THEN outputs[1] END AS tensor
    FROM placed
    LEFT JOIN (
        SELECT 'Reformatting CopyNode for ' || subject AS layer, arg_max(detail, line) AS detail, max(line) AS line
        FROM log WHERE kind = 'reformat' GROUP BY subject
    ) logged USING (layer)
    -- A framework's Transpose is the model's own work.
    WHERE class = 'reformat' AND (library = 'cudnn' OR role = 'overhead') AND library NOT IN ('onnxruntime', 'pytorch')
    UNION ALL BY NAME
    SELECT line AS step, 'layer' AS kind, detail AS conversion, line, [subject] AS nodes, 'logged' AS cause
    FROM log WHERE kind = 'reformat' AND NOT EXISTS (FROM typical_steps)
), kinds AS (
    SELECT engine, cause, conversion, count(*) AS launches, sum(cost_ns)::BIGINT AS cost_ns, min(line) AS line, min(step) AS first,
        once(flatten(list(nodes ORDER BY step))) AS nodes, once(list(tensor ORDER BY step)) AS tensors,
        CASE WHEN cause IN ('plugin', 'cudnn') THEN cause ELSE 'tensorrt' END AS culprit
    FROM reformats GROUP BY engine, cause, conversion
)
SELECT engine, once(flatten(list(nodes ORDER BY first) FILTER (cause != 'logged'))) AS nodes,
    sum(launches)::BIGINT AS launches, sum(cost_ns)::BIGINT AS cost_ns,
    counted(sum(launches), 'reformat changes', 'reformats change') || ' type or layout'
        || CASE culprit WHEN 'plugin' THEN ' for a plugin' WHEN 'cudnn' THEN ' for cuDNN' ELSE '' END
        || costing(sum(cost_ns), total_ns, total_is) AS summary,
    list(
        counted(launches, 'reformat') || coalesce(', ' || duration(cost_ns), '') || ': ' || trim(CASE cause
            WHEN 'input' THEN 'the network''s input' || coalesce(' "' || nullif(fold(tensors), '') || '"', '') || coalesce(', ahead of ' || nullif(fold(nodes), ''), '')
            WHEN 'output' THEN 'the network''s output' || coalesce(' "' || nullif(fold(tensors), '') || '"', '') || coalesce(', after ' || nullif(fold(nodes), ''), '')
            WHEN 'plugin' THEN 'around the plugin ' || fold(nodes)
            ELSE coalesce('for ' || nullif(fold(nodes), ''), 'between layers') END)
        || coalesce('; ' || conversion, '') || coalesce(' (line ' || line || ')', '')
        ORDER BY cost_ns DESC, first
    )[:8] AS evidence,
    CASE culprit
        WHEN 'plugin' THEN 'Accept the neighbours'' type and layout in the plugin''s supportsFormatCombination, and these go away.'
        WHEN 'cudnn' THEN 'cuDNN works in NHWC and converts around each Conv. In ONNX Runtime, set the CUDA provider''s prefer_nhwc = 1.'
        ELSE concat_ws(' ',
            CASE WHEN bool_or(cause IN ('input', 'output')) THEN 'Pass inputs and outputs in the engine''s own type and layout '
                || '(trtexec --inputIOFormats, --outputIOFormats).' END,
            CASE WHEN bool_or(cause NOT IN ('input', 'output')) THEN 'Neighbouring layers chose different formats: keep channel counts '
                || 'at multiples of 8 (32 for INT8), and avoid lone layers of another precision.' END)
    END || CASE WHEN count(conversion) = 0 AND culprit != 'cudnn' THEN ' The engine''s layer info or verbose build log would show the formats.' ELSE '' END AS advice
FROM kinds LEFT JOIN (SELECT engine, total_ns, total_is FROM engines) USING (engine)
GROUP BY engine, culprit, total_ns, total_is
HAVING sum(cost_ns) IS NULL OR sum(cost_ns) >= total_ns * CASE culprit WHEN 'tensorrt' THEN 0.1 ELSE 0.05 END
