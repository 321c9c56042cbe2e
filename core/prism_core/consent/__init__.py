"""Keeping the people on an exclusion list out, and erasing them from the store. docs/consent.md has the design."""
