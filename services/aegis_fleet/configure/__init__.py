"""Bringing nodes to what the inventory and the profile say, by a plan that the operator has read."""
