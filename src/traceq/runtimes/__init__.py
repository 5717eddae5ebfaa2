"""What traceq knows about each inference runtime: its ranges, layer names and codes."""
