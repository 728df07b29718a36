"""Starting and stopping a personal cluster's processes on this machine."""
