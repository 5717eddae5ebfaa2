-- Helpers that any query may use.

-- A percentile needs enough values to mean anything.
CREATE MACRO stats(x) AS CASE WHEN count(x) > 0 THEN {
    n: count(x), mean: round(avg(x))::BIGINT, median: round(median(x))::BIGINT,
    p90: CASE WHEN count(x) >= 20 THEN quantile_disc(x, 0.9) END,
    p99: CASE WHEN count(x) >= 100 THEN quantile_disc(x, 0.99) END,
    min: min(x), max: max(x)
} END;
