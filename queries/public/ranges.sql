-- One row per NVTX range that the program wrote itself. The runtimes' own are in launches, as layer and myelin_op.
--   request      joins requests: the one that it is, or is part of
--   text         as written
--   name         the text, with N for each number that changes from one to the next
--   is_request   it is the request's own range
--   pid          the process that wrote it
--   tid          the thread that began it
--   start_ns     when it began
--   end_ns       when it ended; NULL if it never did
--   duration_ns  end minus start
--   crosses      it ended on another thread
-- needs: raw_ranges, request_strings
SELECT nullif(r.request, -1) AS request, texts.text, names.text AS name, r.is_request::BOOLEAN AS is_request,
    pid_of(r.thread) AS pid, tid_of(r.thread) AS tid, r.start AS start_ns,
    CASE WHEN r.open = 0 THEN r."end" END AS end_ns, end_ns - start_ns AS duration_ns, r.crosses::BOOLEAN AS crosses
FROM raw_ranges r
JOIN request_strings texts ON texts.id = r.text
JOIN request_strings names ON names.id = r.name
