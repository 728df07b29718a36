from tests.support.cluster import kill_and_wait
from tests.support.console import open_console


async def test_the_overview_sums_up_and_each_entry_leads_to_its_subject(start_cluster):
    cluster = start_cluster(nodes=2)
    cluster.qsub("-N", "busy", "-l", "nodes=n1:ppn=4,mem=2gb", script=cluster.gated())
    cluster.qsub("-N", "child", "-W", "depend=afterok:1")
    cluster.qsub("-N", "stuck", "-l", "nodes=n1:ppn=2")
    async with open_console(cluster) as console:
        await console.press("1")
        await console.sees("4 of 8 booked", "2 GiB of 16 GiB", "1 no free cores", "2 nodes: 2 up")
        await console.press("down", "enter")
        await console.sees("filter: queue:batch")

        await console.press("1")
        await console.sees("no free cores")
        await console.click("batch")
        await console.sees("▌batch", "O stop/start")
        await console.click("no free cores", times=2)
        await console.until(lambda: "stuck" in console.line_with("│▌"))

        await console.press("1")
        kill_and_wait(cluster.json("status")["nodes"][1]["agent_pid"])
        await console.sees("1 up, 1 down")
        assert "n2" in console.line_with("│▌")
        await console.press("enter")
        await console.sees("Packing by job")
        await console.until(lambda: "n2" in console.line_with("│▌"))
