"""The running agent. `main.py` shows all that runs in it."""
