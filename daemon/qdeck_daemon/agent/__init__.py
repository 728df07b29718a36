"""The node's side: an agent that talks to the server, and a launcher that runs the jobs."""
