"""From a table to its analysis: column roles, the fit, and the statistics that explain it."""
