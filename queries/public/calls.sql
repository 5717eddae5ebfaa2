-- One row per call of the CUDA API.
--   request      joins requests; NULL outside any
--   name         the function, without its version; NULL if the trace does not name it
--   part         allocation, sync or launch: where a request counts its time, if no earlier part applies
--   pid          the process that called it
--   tid          the thread; with pid and start_ns, joins a launch's or a transfer's call_ns
--   start_ns     when it began
--   end_ns       when it returned
--   duration_ns  end minus start
-- needs: raw_calls, call_names
SELECT nullif(c.request, -1) AS request, names.name, names.part, pid_of(c.thread) AS pid, tid_of(c.thread) AS tid,
    c.start AS start_ns, c.start + c.duration AS end_ns, c.duration::BIGINT AS duration_ns
FROM raw_calls c JOIN call_names names ON names.id = c.name
