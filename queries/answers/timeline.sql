-- Every launch with its step's nodes, in order of its start.
-- needs: launches, steps
SELECT engine, start_ns, duration_ns, launches.name, launches.class, stream, launches.layer, nodes, serves,
    module, sources
FROM launches LEFT JOIN steps USING (engine, step)
ORDER BY start_ns, stream
