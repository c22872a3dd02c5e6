"""The works that the reports cite."""

FIT_INDICES = (
    "Savalei (2021). Improving fit indices in structural equation modeling with categorical data. Multivariate "
    "Behavioral Research 56(3)."
)
HTMT = (
    "Henseler, Ringle and Sarstedt (2015). A new criterion for assessing discriminant validity in variance-based "
    "structural equation modeling. Journal of the Academy of Marketing Science 43(1)."
)
INVARIANCE = (
    "Peters, B\u00fchlmann and Meinshausen (2016). Causal inference by using invariant prediction. Journal of the "
    "Royal Statistical Society B 78(5)."
)
LOO = (
    "Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out cross-validation and "
    "WAIC. Statistics and Computing 27(5)."
)
RHAT = (
    "Vehtari, Gelman, Simpson, Carpenter and B\u00fcrkner (2021). Rank-normalization, folding, and localization: an "
    "improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16(2)."
)
TASAKA = (
    "Tasaka (2022). An empirical method for causal inference of constructs for QoE in haptic-audiovisual "
    "communications. ACM Transactions on Multimedia Computing, Communications, and Applications 18(1)."
)
