-- The steps of the engines that run a plugin, in order.
--   foreign_node  the ForeignNode or Myelin region that the step lies in
--   heavy         it is a GEMM, attention or a convolution, or a whole ForeignNode that may hold one
--   moves_data    it is a reformat, copy or other overhead of a known class
--   what          its nodes or, failing that, its layer or kernel
-- needs: typical_steps
SELECT engine, step, role = 'compute' AS computes, in_plugin, foreign_node,
    coalesce(class IN ('gemm', 'attention', 'conv') OR opaque, false) AS heavy,
    role = 'overhead' AND class != 'other' AS moves_data, what, cost_ns
FROM typical_steps
WHERE engine IN (SELECT engine FROM typical_steps WHERE in_plugin)
ORDER BY engine, step
