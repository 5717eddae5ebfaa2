-- Helpers that any query may use. Python adds three more, so that findings read as the rest of the output does:
-- duration(ns), size(bytes), and fold(names), which writes a list of nodes as /blocks.{0..3}/attn/MatMul.

-- A percentile needs enough values to mean anything.
CREATE MACRO stats(x) AS CASE WHEN count(x) > 0 THEN {
    n: count(x), mean: round(avg(x))::BIGINT, median: round(median(x))::BIGINT,
    p90: CASE WHEN count(x) >= 20 THEN quantile_disc(x, 0.9) END,
    p99: CASE WHEN count(x) >= 100 THEN quantile_disc(x, 0.99) END,
    min: min(x), max: max(x)
} END;

CREATE MACRO percent(part, whole) AS round(100 * part / nullif(whole, 0))::BIGINT || '%';

CREATE MACRO counted(n, one, many := NULL) AS n || ' ' || CASE WHEN n = 1 THEN one ELSE coalesce(many, one || 's') END;

-- A list without its repeats and NULLs, in its own order.
CREATE MACRO once(items) AS coalesce(list_filter(items, lambda item, place: list_position(items, item) = place AND item IS NOT NULL), []);

CREATE MACRO quoted(line, text) AS 'line ' || line || ': ' || text;

-- ": 46.0 µs, 36% of the span", or nothing where the files show no times.
CREATE MACRO costing(ns, total_ns, total_is) AS coalesce(': ' || duration(ns) || ', ' || percent(ns, total_ns) || ' of ' || total_is, '');
