"""The detectors that the two papers compare with, behind the same engine protocol."""
