"""Modbus TCP. Only `driver.py` imports pymodbus."""
