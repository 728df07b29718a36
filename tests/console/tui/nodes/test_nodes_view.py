from qdeck_protocol.calls import ListNodes
from qdeck_protocol.cluster import NodeState
from tests.support.console import open_console


async def node_row(console, name):
    return (await console.app.link.call(ListNodes([name]))).rows[0]


async def test_each_node_answers_for_the_selected_job_and_lists_its_own(start_cluster):
    cluster = start_cluster(nodes=2)
    cluster.qsub("-N", "hog", "-l", "nodes=n1:ppn=1,mem=8gb", script=cluster.gated())
    cluster.qsub("-N", "wide", "-l", "nodes=n2:ppn=4,mem=1gb", script=cluster.gated())
    cluster.qsub("-N", "late", "-l", "mem=2gb")
    async with open_console(cluster) as console:
        await console.sees("late")
        await console.press("G")
        await console.sees("Why · 3")
        await console.press("3")
        await console.sees("JOB 3", "job 3  short of free memory", "8/8G", "4/4")
        await console.click(" n2 ")
        await console.sees("job 3  short of free cores")
        await console.press("enter")
        await console.sees("node:n2", "wide")
        await console.sees_no("hog")


async def test_the_maps_follow_the_cluster_and_mark_what_is_stranded(cluster):
    async with open_console(cluster) as console:
        await console.press("3")
        await console.sees("0 of 4 booked")
        cluster.qsub("-l", "mem=8gb", script=cluster.gated())
        await console.sees("3 stranded without memory", "×××", " 1█")
        await console.press("b")
        await console.sees("Packing by user", f" {console.app.link.status.user}█")
        await console.press("m")
        await console.sees("Heatmap: booked cores", " 25%")
        cluster.open_gate()
        await console.sees("0 of 4 booked", "  0%")
        await console.press("v", "v", "v")
        await console.sees("Heatmap: measured memory", "outside")


async def test_drain_with_a_note_and_resume(start_cluster):
    async with open_console(start_cluster(nodes=2)) as console:
        await console.press("3")
        await console.sees("d drain")
        await console.press("j", "d")
        await console.sees("Drain n2?")
        await console.press("escape")
        assert (await node_row(console, "n2")).state is NodeState.UP
        await console.press("d", *"new [fan]", "enter")
        await console.sees("$ qdeck node drain n2 --note 'new [fan]'", "drained: new [fan]")
        row = await node_row(console, "n2")
        assert (row.state, row.note) == (NodeState.DRAINED, "new [fan]")
        await console.press("U")
        await console.sees("$ qdeck node resume n2")
        assert (await node_row(console, "n2")).state is NodeState.UP
