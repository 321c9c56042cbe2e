"""The six kinds of the `prism.health/v1alpha1` group."""
