-- A site is a step together with one kernel that it ran: another input shape may run another. One row per site.
-- needs: raw_sites, strings
SELECT site, engine, part, step, continues::BOOLEAN AS continues, (['kernel', 'memcpy', 'memset'])[kind + 1] AS kind,
    names.text AS name, nullif(layers.text, '') AS layer, nullif(ops.text, '') AS myelin_op, details.text AS payload,
    CASE WHEN kind > 0 THEN size END AS bytes
FROM raw_sites
JOIN strings names ON names.id = raw_sites.name
JOIN strings layers ON layers.id = raw_sites.layer
JOIN strings ops ON ops.id = raw_sites.op
JOIN strings details ON details.id = raw_sites.detail
WHERE kind <= 2
