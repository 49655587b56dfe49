"""Takes a Kubernetes cluster from verified nodes to a running job, one step after another."""
