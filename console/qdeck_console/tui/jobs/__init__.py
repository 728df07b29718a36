"""The job list, with the queues, the packing and the selected job's explanation around it."""
