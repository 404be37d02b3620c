"""Online filtering of dynamic networks, one time slice at a time."""
