"""One small file for each framework. Importing one needs that framework."""
