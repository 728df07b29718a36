"""Jobs, nodes and the decisions about them: events in, effects out, time passed in."""
