"""Where to look for a batch: a table, or a large pool that is screened first; and the rules that it must keep."""
