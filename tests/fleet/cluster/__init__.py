"""A package, so that its tests share one control plane and stop it when they are done."""
