-- Each step, named after the kernel that it usually runs, with its means per measured inference. One row per step.
--   own_ns  not rounded yet, so that the rounding can keep the sum
--   stall   the transfers that it waits for; a transfer's site is the launch that it holds up
-- needs: raw_events, marked_inferences, raw_sites, sites
WITH by_kind AS (
    SELECT site, kind, count(*) AS events, sum(own_ns) AS own_ns, sum(gap_ns) AS gap_ns, sum("end" - start) AS duration_ns
    FROM raw_events ANTI JOIN (FROM marked_inferences WHERE NOT gives_steps) USING (inference)
    GROUP BY site, kind
), by_step AS (
    SELECT engine, step, first(site ORDER BY by_kind.kind > 2, events DESC, site) AS site, sum(own_ns) AS own_ns, sum(gap_ns) AS gap_ns,
        (sum(events) FILTER (by_kind.kind <= 2))::BIGINT AS seen, sum(events) FILTER (by_kind.kind > 2) AS copies,
        sum(duration_ns) FILTER (by_kind.kind = 4) AS to_host_ns, coalesce(sum(duration_ns) FILTER (by_kind.kind = 3), 0) AS to_device_ns
    FROM by_kind JOIN raw_sites USING (site)
    GROUP BY engine, step
)
SELECT sites.* EXCLUDE (site), seen, 2 * seen > n AS typical, own_ns / n AS own_ns, round(gap_ns / n)::BIGINT AS gap_ns,
    CASE WHEN 2 * copies > n AND to_host_ns > 0 THEN {
        transfers: round(copies / n)::BIGINT, to_host_ns: round(to_host_ns / n)::BIGINT, to_device_ns: round(to_device_ns / n)::BIGINT
    } END AS stall
FROM by_step
JOIN sites USING (site)
JOIN (SELECT engine, count(*) AS n FROM marked_inferences WHERE gives_steps GROUP BY engine) counts ON counts.engine = by_step.engine
ORDER BY sites.engine, sites.step
