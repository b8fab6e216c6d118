"""The reasoner and the judge, on any chat model."""
