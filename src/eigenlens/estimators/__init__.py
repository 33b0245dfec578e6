"""The scikit-learn classes. No other module imports scikit-learn."""
