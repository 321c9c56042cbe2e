"""Invented people and invented conditions, for demonstration and for tests."""
