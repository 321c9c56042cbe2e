"""Resource models, the planner, the store and lineage: what every runner shares."""
