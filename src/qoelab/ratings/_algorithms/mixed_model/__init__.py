"""Linear mixed models with crossed random effects: `design` builds one, `reml` fits it, and `inference` tests it."""
