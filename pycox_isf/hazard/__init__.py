"""The mathematics of a hazard on a grid. Nothing here is learned."""
