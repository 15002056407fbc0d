"""Making a prior from whatever may be used for it. `format.priors` defines each kind, and rebuilds it."""
