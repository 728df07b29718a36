"""The form that submits, alters and resubmits jobs."""
