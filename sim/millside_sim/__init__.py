"""Two simulated plants and their PLC. Their figures are no evidence about a real line."""
