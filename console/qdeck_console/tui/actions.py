"""The one table of actions. The footer, help, palette, key file and manual all read it.

A widget or screen offers actions with `BINDINGS = bindings("drain", "resume")` and a method
`action_drain` for each; `check_action` returning False hides one that does not apply just now.
A key has one meaning in every view.
"""

from dataclasses import dataclass

from textual.binding import Binding, BindingType

from qdeck_protocol.cluster import Status


@dataclass(frozen=True)
class Action:
    name: str
    keys: str  # Textual's names, separated by commas; the first is the one that is shown.
    label: str  # For the footer. Empty: the action is only in the help and the palette.
    help: str
    needs: str = ""  # Hidden where the back end lacks this; see `Status.lacks`.
    administrative: bool = False  # Hidden from all but administrators.
    also: str = ""  # Other words by which the palette finds it.

    def allowed(self, status: Status | None) -> bool:
        if status is None:
            return not self.administrative
        return self.needs not in status.lacks and (status.administrator or not self.administrative)


# The footer shows actions in this order, as many as fit.
GROUPS: dict[str, list[Action]] = {
    "Form": [
        Action("send", "ctrl+s", "send", "Submit the job, or save the change"),
        Action("edit", "ctrl+g", "$EDITOR", "Edit the script in $EDITOR"),
    ],
    "Job page": [
        Action("follow", "f", "follow", "Follow the output as it grows, or stop following"),
        Action("stream", "e", "errors", "Switch between the output and the error file"),
        Action("next_match", "n", "next", "Go to the next match"),
        Action("previous_match", "N", "", "Go to the previous match"),
        Action("diff", "equals_sign", "diff", "Compare with another run"),
    ],
    "Nodes": [
        Action("mode", "m", "map/heat", "Switch between the packing map and the heatmap"),
        Action("metric", "v", "metric", "Heatmap: booked or measured cores, memory, GPUs"),
        Action("split", "b", "split by", "Packing map: split by job or by user"),
        Action(
            "drain",
            "d",
            "drain",
            "Drain the node, so that it takes no new jobs",
            "ActOnNodes",
            True,
        ),
        Action("resume", "U", "resume", "Resume a drained node", "ActOnNodes", True),
    ],
    "Timeline": [
        Action("zoom_in", "plus", "zoom in", "Show a shorter time"),
        Action("zoom_out", "minus", "zoom out", "Show a longer time"),
    ],
    "Overview": [
        Action("stop_queue", "O", "stop/start", "Stop the queue, or start it", "ActOnQueues", True),
        Action(
            "close_queue", "C", "close/open", "Close the queue, or open it", "ActOnQueues", True
        ),
        Action("pause_all", "P", "pause all", "Pause the cluster, or go on", "ActOnQueues", True),
    ],
    "Jobs": [
        Action("remedy", "x", "fix", "Apply a remedy from the explanation"),
        Action("submit", "s", "submit", "Submit a script or a command"),
        Action("hold", "h", "hold", "Hold the marked jobs, or the selected one"),
        Action("release", "r", "release", "Release the marked jobs, or the selected one"),
        Action(
            "cancel",
            "c",
            "cancel",
            "Cancel the marked jobs, or the selected one",
            also="delete kill qdel",
        ),
        Action("retry", "R", "retry", "Run an ended job again, or an array's failed tasks"),
        Action("why", "w", "why", "Explain why the job waits, or why it ended"),
        Action("search", "slash", "filter", "Filter the list, or search the output"),
        Action("output", "o", "output", "Show the job's output"),
        Action("alter", "a", "alter", "Change what a job asks for"),
        Action("throttle", "t", "throttle", "Change how many of an array's tasks run at once"),
        Action("mark", "space", "mark", "Mark or unmark the job, to act on several"),
        Action("mark_all", "ctrl+a", "", "Mark every job that matches the filter"),
        Action("mine", "u", "mine", "Show only my jobs, or everyone's"),
        Action("sort", "S", "sort", "Sort by the next column"),
        Action("reverse", "I", "", "Reverse the order"),
        Action("shell", "exclamation_mark", "shell", "Open a shell in the job", "tunnel"),
        Action("suspend", "z", "suspend", "Freeze a running job; its cores stay booked", "suspend"),
        Action("unsuspend", "Z", "resume", "Let a suspended job go on", "resume"),
        Action("requeue", "Q", "requeue", "Stop a running job, to run it again", "requeue"),
        Action("start_now", "F", "start now", "Start a waiting job out of turn", "StartNow", True),
        Action("copy", "y", "", "Copy the ids of the marked jobs, or the selected one"),
    ],
    "Moving": [
        Action("open", "enter", "open", "Open what is selected"),
        Action("back", "escape", "back", "Go back, or clear the marks or the filter"),
        Action("up", "up,k", "", "Up"),
        Action("down", "down,j", "", "Down"),
        Action("left", "left", "", "Left, or close an array"),
        Action("right", "right", "", "Right, or open an array"),
        Action("page_up", "pageup,ctrl+b", "", "Up a page"),
        Action("page_down", "pagedown,ctrl+f", "", "Down a page"),
        Action("top", "g,home", "", "To the top"),
        Action("bottom", "G,end", "", "To the bottom"),
        Action("next_view", "tab", "", "Next view or tab"),
        Action("previous_view", "shift+tab", "", "Previous view or tab"),
        Action("overview", "1", "", "Go to the overview"),
        Action("jobs", "2", "", "Go to the jobs"),
        Action("nodes", "3", "", "Go to the nodes"),
        Action("timeline", "4", "", "Go to the timeline", "GetTimeline"),
        Action("shares", "5", "", "Go to the shares and limits", "GetShares"),
    ],
    "Everywhere": [
        Action("pause", "p", "", "Pause the live updates, or go on"),
        Action("theme", "T", "", "Next theme: dark, light, 16 colours"),
        Action("twins", "L", "", "List the command lines for what was done here"),
        Action("palette", "colon,ctrl+p", "commands", "Find an action by name"),
        Action("help", "question_mark,f1", "help", "Show the keys, symbols and words of this view"),
        Action("quit", "q,ctrl+c", "quit", "Leave the console; jobs go on"),
    ],
}
ACTIONS = {action.name: action for group in GROUPS.values() for action in group}
SCROLLING = ("up", "down", "page_up", "page_down", "top", "bottom")


def bindings(*names: str, priority: bool = False, **labels: str) -> list[BindingType]:
    """Bind actions of the table. `search="search"` binds one under another footer label."""
    chosen = {name: ACTIONS[name].label for name in names} | labels
    return [
        Binding(ACTIONS[name].keys, name, label, id=name, priority=priority)
        for name, label in chosen.items()
    ]
