"""The Python client: submit jobs, wait for them, watch them and ask why."""

from qdeck.asynchronous import AsyncCluster
from qdeck.blocking import Cluster
from qdeck.errors import PartlySubmitted
from qdeck.job import Job
from qdeck_protocol.jobs import JobDetail, JobRow, State
from qdeck_protocol.reasons import Explanation
from qdeck_protocol.refusal import Fault, Refusal

__all__ = [
    "AsyncCluster",
    "Cluster",
    "Explanation",
    "Fault",
    "Job",
    "JobDetail",
    "JobRow",
    "PartlySubmitted",
    "Refusal",
    "State",
]
