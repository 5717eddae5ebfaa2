-- What a finding's cost is a share of. One row per engine, and one without for a file that has only kernel totals.
-- needs: typical_steps, engines, totals_without_engines
SELECT engine AS engine_id, total_ns, total_is, (SELECT count(*) FROM typical_steps s WHERE s.engine = engines.engine) AS steps FROM engines
UNION ALL
SELECT NULL, sum(total_ns)::BIGINT, 'kernel time in the whole run', sum(count)::BIGINT FROM totals_without_engines
