"""In a few words, why no nodes of the cluster could run a job."""

from collections import Counter
from weakref import WeakKeyDictionary

from qdeck_daemon.core.fitting import NEVER, Need, Shape, judge
from qdeck_daemon.core.nodes import Pool, gpu_words
from qdeck_daemon.core.planner import Planner
from qdeck_daemon.explain.phrases import features_words
from qdeck_protocol.reasons import Fit
from qdeck_protocol.text import count

# The rows of a listing share shapes, and each answer takes a look at every node.
_known: WeakKeyDictionary[Planner, dict[Shape, str]] = WeakKeyDictionary()


def misfit_words(survey: Planner, shape: Shape) -> str:
    known = _known.setdefault(survey, {})
    if shape not in known:
        each = (_of_part(survey.pool, shape, need) for need in shape.needs)
        known[shape] = next(filter(None, each), "too few nodes suit all its parts")
    return known[shape]


def _of_part(pool: Pool, shape: Shape, need: Need) -> str:
    """Goes by the nodes that come nearest. Empty if there are enough for this part."""
    if need.host and need.host not in pool.nodes:
        return f"needs {need.host}, which is not in the cluster"
    fits = Counter(judge(node, need) for node in pool.nodes.values())
    if able := sum(nodes for fit, nodes in fits.items() if fit not in NEVER):
        if shape.loose:
            return "too big for its nodes together"
        suit = "suits" if able == 1 else "suit"
        return f"needs {count(need.count, 'node')}, only {able:,} {suit} it" * (able < need.count)
    barred = fits[Fit.OTHER_HOST] or fits[Fit.OTHER_QUEUE]
    if fits[Fit.TOO_LITTLE_MEMORY] or fits[Fit.TOO_FEW_CORES]:
        narrowed = barred or fits[Fit.LACKS_FEATURE] or fits[Fit.TOO_FEW_GPUS]
        return f"too big for {need.host or ('the nodes it may use' if narrowed else 'any node')}"
    if fits[Fit.TOO_FEW_GPUS]:
        wanted, barred = gpu_words(need.gpus), barred or fits[Fit.LACKS_FEATURE]
    elif fits[Fit.LACKS_FEATURE]:
        wanted = features_words(need.features)
    elif not fits[Fit.OTHER_QUEUE]:
        return "no node matches its choice of nodes"
    elif fits[Fit.OTHER_HOST] or need.host:
        return f"{need.host or 'its choice of nodes'} is not for queue {need.queue}"
    else:
        return f"queue {need.queue} has no nodes"
    if need.host:
        return f"{need.host} does not have {wanted}"
    return f"no node{' it may use' * bool(barred)} has {wanted}"
