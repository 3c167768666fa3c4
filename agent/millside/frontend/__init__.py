"""The agent's second process: the web page, metrics, its own OPC UA server and Sparkplug.

Their clients can stall an event loop, so none of this shares one with the PLC link. It reads the status
socket and the journal, and the only thing that it can change is a switch in the journal.
"""
