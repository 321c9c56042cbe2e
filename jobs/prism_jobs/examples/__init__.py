"""Timelines cut into GOOD, BAD, FAKE, NOPE and UNTESTED examples by a Condition's three code sets."""
