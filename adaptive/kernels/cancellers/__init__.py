"""The echo and hum cancellers, and what they share."""
