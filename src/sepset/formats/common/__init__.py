"""What the readers and writers of other programs' formats share."""
