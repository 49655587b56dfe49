"""Nodes, their fabric, and Kubernetes. It acts where the operator's credentials are, so it is never served."""
