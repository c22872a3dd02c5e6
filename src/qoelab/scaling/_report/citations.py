"""The sources of the methods."""

MLCM = "Knoblauch, Tandeau de Marsac and Maloney. Maximum likelihood conjoint measurement in R. Slides."
HO = "Ho, Landy and Maloney (2008). Conjoint measurement of gloss and surface texture. Psychological Science."
MLDS = "Maloney and Yang (2003). Maximum likelihood difference scaling. Journal of Vision."
THURSTONE = "Thurstone (1927). A law of comparative judgment. Psychological Review."
BRADLEY_TERRY = "Bradley and Terry (1952). Rank analysis of incomplete block designs. Biometrika."
JOD = "Perez-Ortiz and Mantiuk (2017). A practical guide and software for analysing pairwise comparison experiments."
FIRTH = "Kosmidis and Firth (2009). Bias reduction in exponential family nonlinear models. Biometrika."
