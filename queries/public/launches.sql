-- One row per kernel, device-to-device memcpy and memset in the trace.
--   engine       the engine's number; NULL outside any inference
--   inference    joins inferences
--   steady       false for the warm-up
--   step         with engine, joins steps; NULL if only the warm-up runs it
--   kind         kernel, memcpy or memset
--   name         the kernel's demangled name
--   class        what it does: conv, gemm, copy, reformat and so on
--   library      whose kernel it is
--   layer        the runtime's layer name, as written
--   myelin_op    the operation within a ForeignNode
--   pid          the process that launched it
--   tid          the thread; 0 if the trace lacks the API call
--   device       the CUDA device
--   stream       the CUDA stream
--   call_ns      when its API call began
--   start_ns     when it began on the GPU
--   end_ns       when it ended
--   duration_ns  end minus start
--   own_ns       the part of that which no earlier launch of its inference covers; these add up to busy
--   gap_ns       how long the GPU had been idle, within the inference, when it began
--   bytes        a memcpy's or memset's size
-- needs: raw_events, strings, marked_inferences, raw_sites, step_records, kernel_classes, engines
SELECT i.engine, i.inference, i.steady, s.step, (['kernel', 'memcpy', 'memset'])[e.kind + 1] AS kind, names.text AS name,
    CASE WHEN s.name = names.text OR s.role = 'overhead' THEN s.class WHEN e.kind = 1 THEN 'copy' ELSE coalesce(k.class, 'other') END AS class,
    coalesce(k.library, 'other') AS library,
    coalesce(s.layer, nullif(layers.text, '')) AS layer, coalesce(s.myelin_op, nullif(ops.text, '')) AS myelin_op,
    (e.thread >> 24) & 16777215 AS pid, e.thread & 16777215 AS tid, e.device, e.stream,
    CASE WHEN e.call_ns >= 0 THEN e.call END AS call_ns, e.start AS start_ns, e."end" AS end_ns, e."end" - e.start AS duration_ns,
    CASE WHEN e.inference >= 0 THEN e.own_ns END AS own_ns, CASE WHEN e.inference >= 0 THEN e.gap_ns END AS gap_ns,
    CASE WHEN e.kind > 0 THEN e.size END AS bytes
FROM raw_events e
JOIN strings names ON names.id = e.name
JOIN strings layers ON layers.id = e.layer
JOIN strings ops ON ops.id = e.op
LEFT JOIN marked_inferences i ON i.inference = e.inference
LEFT JOIN raw_sites site ON site.site = e.site
LEFT JOIN step_records s ON s.engine = site.engine AND s.step = site.step
LEFT JOIN kernel_classes k ON k.name = names.text
WHERE e.kind <= 2 AND (i.engine IS NULL OR i.engine IN (SELECT engine FROM engines))
