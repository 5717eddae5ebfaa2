-- A build that failed. The error line never gives the cause: that lies between "Timing Runner" and "Time: inf".
-- needs: log
WITH causes AS (
    SELECT cause.subject, cause.line, cause.text, cause.detail AS precision, cause.amount AS bytes, attempt.amount AS tried_ns
    FROM (FROM log WHERE kind = 'cause') cause
    ASOF LEFT JOIN (FROM log WHERE kind = 'attempt') attempt ON attempt.subject = cause.subject AND attempt.line >= cause.line
    WHERE NOT cause.text GLOB '*Could not find any implementation*' AND NOT cause.text GLOB 'Engine could not be*'
), by_layer AS (
    SELECT subject, min(bytes) AS least, max(bytes) AS most, CASE
            WHEN bool_or(contains(text, 'NVRTC')) THEN 'nvrtc'
            WHEN bool_and(bytes IS NOT NULL OR contains(text, 'insufficient')) THEN 'workspace'
            WHEN bool_or(regexp_matches(text, '(?i)out ?of ?memory')) THEN 'memory'
            ELSE 'other'
        END AS cause,
        list(concat_ws(', ', nullif(precision, '') || coalesce(' needs ' || size(bytes), ''), 'tried for ' || duration(tried_ns), quoted(line, text)) ORDER BY line)[:6] AS lines
    FROM causes GROUP BY subject
), failures AS (
    SELECT log.*, lines, least, most, coalesce(cause, CASE WHEN contains(text, 'insufficient workspace') THEN 'workspace' END) AS cause
    FROM log LEFT JOIN by_layer USING (subject) WHERE kind = 'failure'
)
SELECT NULL::BIGINT AS engine, nodes, NULL::BIGINT AS launches, NULL::BIGINT AS cost_ns,
    'The build failed: no implementation for ' || CASE WHEN subject GLOB '{ForeignNode*' THEN 'a ForeignNode' ELSE subject END
        || ' (line ' || line || ')' || CASE cause
            WHEN 'workspace' THEN ', because the workspace is too small'
            WHEN 'nvrtc' THEN ', because NVRTC could not compile its kernels'
            WHEN 'memory' THEN ', because the GPU ran out of memory'
            ELSE '' END AS summary,
    list_concat([
        CASE WHEN len(nodes) > 1 THEN 'it spans ' || nodes[1] || ' … ' || nodes[-1] || ': '
            || CASE WHEN whole_graph THEN 'the whole graph' ELSE 'at least ' || counted(len(nodes), 'node') END
            || coalesce(', with ' || counted(nullif(attention_blocks, 0), 'attention block'), '')
        ELSE subject END
    ], lines) AS evidence,
    CASE cause
        WHEN 'workspace' THEN 'Raise the workspace' || coalesce(' to ' || ceil(least / 2 ** 20)::BIGINT || ' MiB at least'
            || CASE WHEN most > least THEN ', or ' || ceil(most / 2 ** 20)::BIGINT || ' MiB for every precision' ELSE '' END, '')
            || ' (trtexec --memPoolSize=workspace:MiB), or remove the limit.'
        WHEN 'nvrtc' THEN 'Myelin''s generated code did not compile, which is known to happen in fused attention. Try a newer TensorRT, '
            || 'build this region in FP32, or turn fused attention off.'
        WHEN 'memory' THEN 'Free the GPU''s memory, or build for smaller maximum shapes.'
        WHEN 'other' THEN 'The lines quoted are TensorRT''s own reasons. Try a newer TensorRT, or cut the region down with polygraphy debug reduce.'
        ELSE 'This log does not hold the cause. Build again with --verbose.'
    END AS advice
FROM failures

UNION ALL
SELECT NULL, coalesce(list(subject) FILTER (kind = 'parse_failure' AND subject != ''), []), NULL, NULL,
    coalesce('The model could not be parsed, at ' || any_value(trim(detail || ' node ' || subject)) FILTER (kind = 'parse_failure'), 'The build failed'),
    list(quoted(line, text) ORDER BY line)[:4],
    CASE WHEN bool_or(kind = 'parse_failure') THEN 'The first error is usually the cause. Fold constants (polygraphy surgeon sanitize --fold-constants), '
        || 'or export at an opset that this TensorRT supports.' ELSE 'The first error is usually the cause. --verbose shows more.' END
FROM log
WHERE kind IN ('parse_failure', 'error', 'gave_up')
HAVING bool_or(kind != 'error') AND NOT EXISTS (FROM failures)
