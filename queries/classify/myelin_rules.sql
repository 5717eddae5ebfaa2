-- Myelin names a kernel after its operators: __myl_MaxSubExpSum_0x…. Codes have three letters, or four from TensorRT 10.13.
-- One row per kernel of that kind. The first line that fits gives its class.
-- needs: kernel_names
SELECT name, CASE
    WHEN regexp_matches(codes, 'Fc([A-Z]|$)') THEN 'gemm'
    WHEN regexp_matches(codes, 'Corr?([A-Z]|$)') THEN 'conv'
    WHEN regexp_matches(codes, 'Sub(Cast?)?Exp(Cast?)?Sum') THEN 'softmax'
    WHEN regexp_matches(codes, 'Mean?[A-Z].*Sqrt?|[GI]nor?') THEN 'norm'
    WHEN work = '' AND regexp_matches(codes, 'Conc?|Slic?|Spli?|Repl?') THEN 'copy'
    WHEN work = '' AND contains(codes, 'Tra') THEN 'reformat'
    WHEN work = '' AND contains(codes, 'Cas') THEN 'cast'
    WHEN work = '' THEN 'copy'
    WHEN regexp_full_match(work, '(Gath?|Scat?)+') THEN 'gather'
    WHEN regexp_full_match(work, '(Maxr|Minr|Sum|Mean?)+') THEN 'reduce'
    WHEN regexp_full_match(work, '(Pool?)+') THEN 'pool'
    WHEN regexp_full_match(work, '(Resi|Grid?)+') THEN 'resize'
    WHEN regexp_matches(codes, 'Mea|Sum|Maxr|Top|Gat|Sca|Con|Sli|Spl|Rep|Tra|Iot|Resi|Etc') THEN 'fused'
    ELSE 'pointwise'
END AS class
FROM (
    SELECT name, regexp_extract(short, '^__myl_(?:bb\d+_\d+_)?([A-Z][A-Za-z]*)', 1) AS codes,
        -- What is left without the moves and casts. Resi, a resize, is not Res, a reshape.
        regexp_replace(replace(codes, 'Resi', '#'), 'Move?|Resh?|Tran?|Slic?|Spli?|Conc?|Repl?|Cast?', '', 'g')
            .replace('#', 'Resi') AS work
    FROM kernel_names
)
WHERE codes != ''
