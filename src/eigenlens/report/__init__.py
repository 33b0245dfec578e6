"""Showing an analysis to people: the summary, plots, the HTML report and the step-by-step explanation."""
