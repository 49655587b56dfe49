"""The search that kernels and workloads share. It does no I/O: given a seed and a lab's answers, it repeats itself."""

from aegis_evolver.search.lab import Candidate, Checked, Lab, Offer, Plan, Proposal, Times
from aegis_evolver.search.loop import Outcome, search

__all__ = ["Candidate", "Checked", "Lab", "Offer", "Outcome", "Plan", "Proposal", "Times", "search"]
