"""The running agent. `service.py` shows all that runs in it."""
