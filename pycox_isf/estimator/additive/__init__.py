"""Fitting the additive hazard: its terms, their priors, and Newton's method."""
