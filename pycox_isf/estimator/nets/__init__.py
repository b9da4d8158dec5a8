"""Training the nets together. Each holds out its own fold, and has its own stopping point."""
