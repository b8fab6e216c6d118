"""Train and fine-tune detectors."""
