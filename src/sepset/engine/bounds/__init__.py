"""Upper bounds on sums and maxima, by weighted mini-bucket elimination."""
