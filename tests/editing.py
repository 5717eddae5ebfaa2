"""Disturbs a copy of a real trace, as a regression or a bad capture would."""

import sqlite3

from support import copy_of, real

KERNELS, CALLS, RANGES = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS"


class Edited:
    """`inferences` are the host's times of each enqueue, and every method takes some of them."""

    def __init__(self, name, path):
        self.path = copy_of(real(name), path)
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            f"CREATE INDEX by_id ON {KERNELS} (correlationId); CREATE INDEX by_start ON {CALLS} (start)"
        )
        self.inferences = self.db.execute(
            f"SELECT start, [end] FROM {RANGES} LEFT JOIN StringIds ON id = textId "
            "WHERE coalesce(text, value) GLOB '*ExecutionContext::enqueue*' ORDER BY start"
        ).fetchall()

    def _each(self, inferences, statement):
        launched = f"correlationId IN (SELECT correlationId FROM {CALLS} WHERE start BETWEEN :start AND :end)"
        for start, end in inferences:
            self.db.execute(statement.format(launched=launched), {"start": start, "end": end})
        return self

    def slow(self, inferences, factor):
        for times in inferences:
            rows = self.db.execute(
                f"SELECT rowid, start, [end] FROM {KERNELS} WHERE correlationId IN "
                f"(SELECT correlationId FROM {CALLS} WHERE start BETWEEN ? AND ?) ORDER BY start",
                times,
            ).fetchall()
            free = 0
            for row, start, end in rows:
                begin = max(start, free)
                free = begin + int((end - start) * factor)
                self.db.execute(f"UPDATE {KERNELS} SET start = ?, [end] = ? WHERE rowid = ?", (begin, free, row))
        return self

    def drop_ranges(self, inferences):
        return self._each(inferences, f"DELETE FROM {RANGES} WHERE start BETWEEN :start AND :end")

    def drop_enqueues(self, inferences):
        return self._each(inferences, f"DELETE FROM {RANGES} WHERE start = :start AND [end] = :end")

    def drop_kernels(self, inferences):
        return self._each(inferences, f"DELETE FROM {KERNELS} WHERE {{launched}} AND rowid % 3 = 0")

    def drop_calls(self, inferences):
        return self._each(inferences, f"DELETE FROM {CALLS} WHERE start BETWEEN :start AND :end AND rowid % 2 = 0")

    def to_one_thread(self, inferences, number=1000):
        for table in (CALLS, RANGES):
            self._each(
                inferences, f"UPDATE {table} SET globalTid = globalTid + {number} WHERE start BETWEEN :start AND :end"
            )
        self.db.execute(f"UPDATE {RANGES} SET endGlobalTid = globalTid WHERE endGlobalTid IS NOT NULL")
        return self

    def to_own_threads(self, inferences):
        for number, times in enumerate(inferences, 100):
            self.to_one_thread([times], number)
        return self

    def to_other_profile(self, inferences):
        return self._each(
            inferences,
            f"UPDATE {RANGES} SET textId = NULL, "
            "text = coalesce(text, (SELECT value FROM StringIds WHERE id = textId)) || ' [profile 1]' "
            "WHERE start > :start AND [end] < :end AND eventType = 59",
        )

    def to_other_gpu(self, inferences):
        return self._each(inferences, f"UPDATE {KERNELS} SET deviceId = 1 WHERE {{launched}}")

    def to_one_shape(self, inferences, number=1):
        return self._each(inferences, f"UPDATE {KERNELS} SET gridY = gridY + {number} WHERE {{launched}}")

    def to_own_shapes(self, inferences):
        for number, times in enumerate(inferences, 1):
            self.to_one_shape([times], number)
        return self

    def done(self):
        self.db.close()
        return self.path
