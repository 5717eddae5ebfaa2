-- Each step, named after the kernel that it usually runs, with its means per measured inference. One row per step.
--   own_ns     not rounded yet, so that the rounding can keep the sum
--   median_ns  0 if most inferences do not run it
WITH events AS (
    SELECT site, kind, own_ns, gap_ns, start, "end" FROM raw_events SEMI JOIN (FROM marked_inferences WHERE measured) USING (inference)
    WHERE site >= 0
), by_site AS (
    SELECT site, count(*) AS seen, sum(own_ns) AS own_ns, sum(gap_ns) AS gap_ns, quantile_disc(own_ns, 0.5) AS median_ns
    FROM events WHERE kind <= 2 GROUP BY site
), waits AS (
    SELECT site, count(*) AS copies, sum("end" - start) FILTER (kind = 4) AS to_host_ns, sum("end" - start) FILTER (kind = 3) AS to_device_ns
    FROM events WHERE kind > 2 GROUP BY site
), by_step AS (
    SELECT engine, step, first(site ORDER BY seen DESC, site) AS site, sum(seen)::BIGINT AS seen, sum(own_ns) AS own_ns,
        sum(gap_ns) AS gap_ns, sum(median_ns * seen) / sum(seen) AS median_ns,
        sum(copies) AS copies, sum(to_host_ns) AS to_host_ns, sum(to_device_ns) AS to_device_ns
    FROM by_site JOIN raw_sites USING (site) LEFT JOIN waits USING (site)
    GROUP BY engine, step
)
SELECT sites.* EXCLUDE (site), seen, 2 * seen > n AS typical, own_ns / n AS own_ns, round(gap_ns / n)::BIGINT AS gap_ns,
    CASE WHEN typical THEN round(median_ns)::BIGINT ELSE 0 END AS median_ns,
    CASE WHEN 2 * copies > n AND to_host_ns > 0 THEN {
        transfers: round(copies / n)::BIGINT, to_host_ns: round(to_host_ns / n)::BIGINT, to_device_ns: round(coalesce(to_device_ns, 0) / n)::BIGINT
    } END AS stall
FROM by_step
JOIN sites USING (site)
JOIN (SELECT engine, count(*) AS n FROM marked_inferences WHERE measured GROUP BY engine) counts ON counts.engine = by_step.engine
ORDER BY sites.engine, sites.step
