from qdeck_console.steady import SteadyClient
from qdeck_protocol.calls import GetRow, ListNodes, Submit
from qdeck_protocol.reasons import End
from qdeck_protocol.request import Submission, Submitter


async def test_a_job_whose_launch_cannot_be_made_fails_alone(cluster):
    broken = Submission([], b"true\n", Submitter("h", "/" + "a" * (12 << 20)))
    async with await SteadyClient.connect(str(cluster.home)) as client:
        job = (await client.call(Submit(broken, "a token!"))).job
        cluster.wait_for(cluster.qsub())
        assert [node.state for node in (await client.call(ListNodes())).rows] == ["up"]
        assert (await client.call(GetRow(job))).reason_code == End.LAUNCH_FAILED
