-- What a finding's cost is a share of. One row per engine that has steps, and one without an engine for a file that
-- has only kernel totals.
--   total_ns  what the costs in typical_steps add up to, or the kernels of the whole run
--   steps     how many steps or launches that is
-- needs: typical_steps, totals_without_engines
SELECT engine, sum(cost_ns)::BIGINT AS total_ns, count(*) AS steps FROM typical_steps GROUP BY engine
UNION ALL
SELECT NULL, sum(total_ns)::BIGINT, coalesce(sum(count), 0)::BIGINT FROM totals_without_engines
