"""Starting and stopping a cluster's processes on this machine."""
