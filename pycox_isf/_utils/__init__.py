"""Small supports that know nothing of survival."""
