"""AND/OR branch and bound."""
