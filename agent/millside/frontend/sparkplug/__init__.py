"""Sparkplug B 3.0 telemetry."""
