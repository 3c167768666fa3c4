"""The office commands."""
