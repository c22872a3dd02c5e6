"""The works that reports cite."""

BOOSTING = "Friedman (2001). Greedy function approximation: a gradient boosting machine. Annals of Statistics 29(5)."
CONFORMAL = (
    "Lei, G'Sell, Rinaldo, Tibshirani and Wasserman (2018). Distribution-free predictive inference for regression. "
    "Journal of the American Statistical Association 113(523)."
)
EFFECTS = (
    "Apley and Zhu (2020). Visualizing the effects of predictor variables in black box supervised learning models. "
    "Journal of the Royal Statistical Society B 82(4)."
)
G107 = "ITU-T Recommendation G.107 (2015). The E-model: a computational model for use in transmission planning."
GAUSSIAN_PROCESSES = "Rasmussen and Williams (2006). Gaussian Processes for Machine Learning. MIT Press."
HOLM = "Holm (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of Statistics 6(2)."
P1401 = (
    "ITU-T Recommendation P.1401 (2020). Methods, metrics and procedures for statistical evaluation, qualification "
    "and comparison of objective quality prediction models."
)
RANDOM_THRESHOLDS = "Geurts, Ernst and Wehenkel (2006). Extremely randomized trees. Machine Learning 63(1)."
SCIKIT_LEARN = "Pedregosa and others (2011). Scikit-learn: machine learning in Python. JMLR 12."
EL_SALEH = (
    "El-Saleh, Alhammadi, Shayea, Azizan and Hassan (2022). Mean opinion score estimation for mobile broadband "
    "networks using Bayesian networks."
)
BOTIA = "Botia and others (2016). Neural networks that estimate MOS for video over BestEffort and DiffServ networks."
MACKAY = "MacKay (1992). Bayesian interpolation. Neural Computation 4(3)."
GELENBE = "Gelenbe (1989). Random neural networks with negative and positive signals. Neural Computation 1(4)."
