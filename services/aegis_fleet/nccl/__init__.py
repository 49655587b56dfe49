"""Which transport each rank of a job chose, and why, from NCCL's own log."""

from aegis_fleet.nccl.diagnosis import Diagnosis, diagnose
from aegis_fleet.nccl.scanning import read_logs

__all__ = ["Diagnosis", "diagnose", "read_logs"]
