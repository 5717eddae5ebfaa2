"""nvprof's exports and tables."""
