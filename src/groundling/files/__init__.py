"""Reading cases; writing results and the HTML report."""
