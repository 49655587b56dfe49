"""Knowledge: mines the log into lessons, and recalls those and what broke a target before."""
