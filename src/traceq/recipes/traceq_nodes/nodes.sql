-- One row per group of ONNX nodes. own_ns is the mean per inference.
SELECT engine, nodes, serves, role, count(*) AS launches, sum(own_ns)::BIGINT AS own_ns
FROM steps
GROUP BY engine, nodes, serves, role
ORDER BY engine, own_ns DESC, nodes, serves, role
