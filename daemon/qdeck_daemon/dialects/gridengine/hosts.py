"""qhost: the nodes, with their queues or jobs."""

from qdeck_daemon.dialects.gridengine import formats
from qdeck_daemon.dialects.gridengine.entries import Entry, all_entries
from qdeck_daemon.dialects.gridengine.formats import element, indented, nested
from qdeck_daemon.dialects.gridengine.instances import QUEUE_TYPE, Instance, is_among
from qdeck_daemon.dialects.gridengine.launching import ARCHITECTURE
from qdeck_daemon.dialects.gridengine.layouts import PRIORITY
from qdeck_daemon.dialects.gridengine.references import id_of, range_text
from qdeck_daemon.dialects.gridengine.syntax import Syntax, items, read_arguments
from qdeck_daemon.dialects.options import last
from qdeck_daemon.dialects.session import Session
from qdeck_protocol.calls import ListNodes, ListQueues
from qdeck_protocol.cluster import NodeRow, NodeState
from qdeck_protocol.refusal import Fault, Refusal
from qdeck_protocol.spelling import shortened

_QHOST = Syntax(
    "qhost",
    {"q": "", "j": "", "xml": "", "ncb": "", "h": "n1,n2", "u": "ann"},
    advice={
        "F": "What is left of each resource is shown by: qstat -F",
        "l": "To see where a request would fit: qsub -w v -l ... -b y true",
    },
)
# For each value: its heading and its format in the plain layout.
_COLUMNS = {
    "arch_string": ("ARCH", "<12"), "num_proc": ("NCPU", ">4"), "m_socket": ("NSOC", ">4"),
    "m_core": ("NCOR", ">4"), "m_thread": ("NTHR", ">4"), "load_avg": ("LOAD", ">5"),
    "mem_total": ("MEMTOT", ">7"), "mem_used": ("MEMUSE", ">7"), "swap_total": ("SWAPTO", ">7"),
    "swap_used": ("SWAPUS", ">7"),
}  # fmt: skip
_JOB_HEADER = (
    "   job-ID  prior   name       user         state submit/start at     queue      master "
    "ja-task-ID ",
    "   " + "-" * 94,
)


async def qhost(session: Session) -> int:
    options, operands = read_arguments(_QHOST, session.invocation.arguments)
    service, xml = session.service, bool(last(options, "xml"))
    nodes, wanted = (await service.call(ListNodes())).rows, items(options, "h") + operands
    for host in wanted:
        if not any(is_among(node, host) for node in nodes):
            raise Refusal(Fault.UNKNOWN_NODE, f"There is no node {shortened(host)}. See: qhost")
    queues = await service.call(ListQueues()) if last(options, "q") else []
    jobs: dict[str, list[Entry]] = {}
    if last(options, "j", "u"):
        users = set(items(options, "u")) - {"*"}
        async for entries in all_entries(service, users, "state:running"):
            for entry in (each for each in entries if each.running):
                for share in entry.row.hosts.split("+"):
                    jobs.setdefault(share.partition("/")[0], []).append(entry)
    columns = [c for c in _COLUMNS if not (c.startswith("m_") and last(options, "ncb"))]
    header = _line("HOSTNAME", {column: _COLUMNS[column][0] for column in columns})
    await session.print(
        [formats.XML_DECLARATION, "<qhost>"] if xml else [header, "-" * len(header)]
    )
    layout = _as_xml if xml else _as_text
    await session.print(layout("global", dict.fromkeys(columns, "-"), [], []))
    for node in nodes:
        if not wanted or any(is_among(node, host) for host in wanted):
            values = {column: host_values(node).get(column, "-") for column in columns}
            instances = [Instance(queue, node) for queue in queues]
            await session.print(layout(node.name, values, instances, jobs.get(node.name, [])))
    await session.print(["</qhost>"] * xml)
    return 0


def host_values(node: NodeRow) -> dict[str, str]:
    """Those that qdeck knows."""
    values = {
        "arch_string": ARCHITECTURE,
        **dict.fromkeys(("num_proc", "m_core", "m_thread"), str(node.cores)),
        "mem_total": formats.size(node.memory),
    }
    if node.state is not NodeState.DOWN:
        values |= {"load_avg": f"{node.load.cores:.2f}", "mem_used": formats.size(node.load.memory)}
    return values


def _line(host: str, values: dict[str, str]) -> str:
    return " ".join([f"{host:23}", *(format(v, _COLUMNS[k][1]) for k, v in values.items())])


def _as_text(
    host: str, values: dict[str, str], instances: list[Instance], jobs: list[Entry]
) -> list[str]:
    lines = [_line(host, values)]
    for each in instances:
        slots = f"0/{each.node.cores_used}/{each.node.cores}"
        lines.append(f"   {each.queue.name:20} {QUEUE_TYPE:5} {slots:13} {each.state}")
    lines += _JOB_HEADER * bool(jobs)
    for entry in jobs:
        job = _job_values(host, entry)
        lines.append(
            f"   {id_of(entry.row).number:7} {PRIORITY} {entry.row.name:10.10} "
            f"{entry.row.owner:12.12} {entry.state:5} {formats.clock(entry.since)} "
            f"{job['queue_name']:10.10} {job['pe_master']:6} {job.get('taskid', '')}"
        )
    return lines


def _as_xml(
    host: str, values: dict[str, str], instances: list[Instance], jobs: list[Entry]
) -> list[str]:
    lines = [element("hostvalue", value, name=name) for name, value in values.items()]
    for each in instances:
        facts = {
            "qtype_string": QUEUE_TYPE, "slots_used": each.node.cores_used,
            "slots": each.node.cores, "slots_resv": 0, "state_string": each.state,
        }  # fmt: skip
        queue = each.queue.name
        inner = (element("queuevalue", v, qname=queue, name=k) for k, v in facts.items())
        lines += nested("queue", inner, name=queue)
    for entry in jobs:
        number, job = str(id_of(entry.row).number), _job_values(host, entry)
        inner = (element("jobvalue", v, jobid=number, name=k) for k, v in job.items())
        lines += nested("job", inner, name=number)
    return indented(nested("host", lines, name=host))


def _job_values(host: str, entry: Entry) -> dict[str, str]:
    row = entry.row
    return {
        "priority": PRIORITY,
        "job_name": row.name,
        "job_owner": row.owner,
        "job_state": entry.state,
        "start_time": str(int(entry.since)),
        "queue_name": f"{row.queue}@{host}",
        "pe_master": "MASTER" if host == entry.host else "SLAVE",
    } | ({"taskid": range_text(entry.tasks)} if entry.tasks else {})
