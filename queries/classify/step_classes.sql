-- Each step's class, library, role and precision. The kernel's name gives the default, and the layer overrides it.
-- It is asked twice: before attribution, which needs the defaults, and after it, when the steps have their operators.
-- needs: clues, operator_rules, kernel_classes
WITH by_operator AS (
    SELECT position, arg_min(class, rank) AS class
    FROM (SELECT position, unnest(list_append(op_types, layer_type)) AS word FROM clues WHERE kind = 'layer')
    JOIN operator_rules USING (word)
    GROUP BY position
), defaults AS (
    SELECT clues.*, k.by_user, k.library, k.precision, CASE
        WHEN kind = 'memcpy' THEN 'copy'
        WHEN kind != 'layer' OR k.class != 'other' THEN coalesce(k.class, 'other')
        WHEN layer_kind = 'foreign' THEN 'fused'
        WHEN in_plugin THEN 'other'
        ELSE coalesce(by_operator.class, 'other')
    END AS default_class,
    default_class IN ('copy', 'reformat') AS moves,
    list_has_all(['Slice', 'Split', 'Concat', 'Reshape', 'Squeeze', 'Unsqueeze', 'Flatten', 'Identity'], op_types) AS only_views
    FROM clues LEFT JOIN kernel_classes k ON k.name = kernel LEFT JOIN by_operator USING (position)
)
SELECT position,
    CASE
        WHEN by_user THEN default_class
        WHEN idle THEN 'other'
        WHEN layer_kind IN ('reformat', 'copy') THEN layer_kind
        WHEN default_class = 'fused' AND kind != 'layer' AND list_contains(op_types, 'Softmax') THEN 'softmax'
        WHEN default_class = 'fused' AND kind != 'layer' AND list_contains(op_types, 'LayerNormalization') THEN 'norm'
        WHEN moves AND op_types = ['Pad'] THEN 'pad'
        WHEN moves AND only_views AND list_has_any(op_types, ['Slice', 'Split', 'Concat']) THEN 'copy'
        ELSE default_class
    END AS class,
    CASE WHEN kind = 'layer' AND coalesce(library, 'other') = 'other' THEN runtime ELSE coalesce(library, 'other') END AS library,
    CASE
        WHEN layer_kind IN ('reformat', 'copy') OR (idle AND op_types = []) THEN 'overhead'
        WHEN moves AND only_views AND NOT in_plugin AND NOT idle THEN 'overhead'
        ELSE 'compute'
    END AS role,
    CASE WHEN NOT moves AND NOT idle AND layer_kind NOT IN ('reformat', 'copy') THEN coalesce(precision, CASE
        WHEN regexp_matches(format, '(?i)bf16|bfloat') THEN 'bf16'
        WHEN regexp_matches(format, '(?i)fp16|half') THEN 'fp16'
        WHEN regexp_matches(format, '(?i)fp32|float') THEN 'fp32'
        ELSE nullif(regexp_extract(lower(format), 'int8|fp8|fp4'), '')
    END) END AS precision
FROM defaults
ORDER BY position
