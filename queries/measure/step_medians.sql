-- The median own time of each step, over the measured inferences that ran it. One row per step.
-- needs: raw_events, marked_inferences, raw_sites
SELECT engine, step, quantile_disc(own_ns, 0.5) AS median_ns
FROM raw_events e ANTI JOIN (FROM marked_inferences WHERE NOT gives_steps) USING (inference) JOIN raw_sites USING (site)
WHERE e.kind <= 2
GROUP BY engine, step
