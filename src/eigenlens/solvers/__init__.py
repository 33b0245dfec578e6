"""Ways to the leading eigenpairs of a covariance matrix, and the planner that chooses among them."""
