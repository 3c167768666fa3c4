"""Keeps users' text from running as a formula when a CSV file is opened in a spreadsheet."""

RISKY = ("=", "+", "-", "@", "\t", "\r")


def safe_cell(text: str) -> str:
    return f"'{text}" if text.startswith(RISKY) else text
