-- The launches of each engine's inference of median span, in call order. Times count from its start.
-- needs: marked_inferences, raw_events, raw_step_kernels
WITH chosen AS (
    SELECT engine, inference, start_ns FROM marked_inferences WHERE gives_steps
    QUALIFY row_number() OVER (PARTITION BY engine ORDER BY span_ns, inference)
        = (count(*) OVER (PARTITION BY engine) + 1) // 2
)
SELECT chosen.engine, inference, step, stream, start - start_ns AS start_ns, "end" - start AS duration_ns
FROM raw_events e JOIN chosen USING (inference) JOIN raw_step_kernels USING (step_kernel)
WHERE is_launch(e.kind)
ORDER BY chosen.engine, start, step
