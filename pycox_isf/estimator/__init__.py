"""The scikit-learn face: `ISFEstimator` and its members."""
