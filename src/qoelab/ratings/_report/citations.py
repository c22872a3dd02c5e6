"""The sources of the methods."""

BT500 = "ITU-R BT.500. Methodologies for the subjective assessment of the quality of television images."
BT1788 = "ITU-R BT.1788. Methodology for the subjective assessment of video quality in multimedia applications."
P910 = "ITU-T P.910. Subjective video quality assessment methods for multimedia applications."
P913 = "ITU-T P.913. Methods for the subjective assessment of quality in any environment."
LI = "Li, Bampis, Janowski and Katsavounidis (2020). A simple model for subject behavior in subjective experiments."
SOS = "Hossfeld, Schatz and Egger (2011). SOS: the MOS is not enough! QoMEX."
KRIPPENDORFF = "Krippendorff (2011). Computing Krippendorff's alpha-reliability."
HOLM = "Holm (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of Statistics."
REML = "Gilmour, Thompson and Cullis (1995). Average information REML. Biometrics."
SATTERTHWAITE = "Satterthwaite (1946). An approximate distribution of estimates of variance components. Biometrics."
BS1534 = "ITU-R BS.1534. Method for the subjective assessment of intermediate quality level of audio systems."
DEMING = "Deming (1943). Statistical adjustment of data. Wiley."
TUKEY = "Kramer (1956). Extension of multiple range tests to group means with unequal numbers of replications."
WESTFALL = (
    "Westfall, Kenny and Judd (2014). Statistical power and optimal design in experiments with samples of stimuli."
)
