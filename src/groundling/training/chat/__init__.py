"""Training chat models as the two papers do, on TRL."""
