"""A Siemens S7, over ISO on TCP. Only `driver.py` imports python-snap7."""
