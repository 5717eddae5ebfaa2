-- Time by precision, for a typical inference. One row per engine, precision and role, the costliest first.
-- needs: step_records
SELECT engine, precision, role, sum(own_ns)::BIGINT AS own_ns
FROM step_records
GROUP BY engine, precision, role
ORDER BY engine, own_ns DESC, min(step)
