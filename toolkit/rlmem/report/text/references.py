"""The works behind the methods. Each is cited where a method's sentence first names it."""

import re
from typing import NamedTuple

from rlmem.report.text.emphasis import Run


class Reference(NamedTuple):
    """`cue` is the phrase that it follows, `source` is the journal with its volume, and `place` what follows."""

    cue: str
    cited: str
    authors: str
    year: int
    title: str
    source: str
    place: str

    @property
    def runs(self) -> list[Run]:
        return [Run(f"{self.authors} ({self.year}). {self.title}. "), Run(self.source, True), Run(f"{self.place}.")]


# fmt: off
REFERENCES = [
    Reference(r"\(?BCa\)?( bootstrap)?", "Efron", "Efron, B.", 1987, "Better bootstrap confidence intervals",
              "Journal of the American Statistical Association, 82", "(397), 171–185"),
    Reference("Hautus", "Hautus", "Hautus, M. J.", 1995,
              "Corrections for extreme proportions and their biasing effects on estimated values of d′",
              "Behavior Research Methods, Instruments, & Computers, 27", "(1), 46–51"),
    Reference(r"Kenward\W+(and )?Roger('s)?( degrees of freedom)?", "Kenward & Roger",
              "Kenward, M. G., & Roger, J. H.", 1997,
              "Small sample inference for fixed effects from restricted maximum likelihood",
              "Biometrics, 53", "(3), 983–997"),
    Reference("Macmillan & Kaplan", "Macmillan & Kaplan", "Macmillan, N. A., & Kaplan, H. L.", 1985,
              "Detection theory analysis of group data: Estimating sensitivity from average hit and false-alarm rates",
              "Psychological Bulletin, 98", "(1), 185–199"),
    Reference("McGraw", "McGraw & Wong", "McGraw, K. O., & Wong, S. P.", 1996,
              "Forming inferences about some intraclass correlation coefficients",
              "Psychological Methods, 1", "(1), 30–46"),
    Reference("bridge sampling", "Meng & Wong", "Meng, X.-L., & Wong, W. H.", 1996,
              "Simulating ratios of normalizing constants via a simple identity: A theoretical exploration",
              "Statistica Sinica, 6", "(4), 831–860"),
    Reference("Nakagawa", "Nakagawa et al.", "Nakagawa, S., Johnson, P. C. D., & Schielzeth, H.", 2017,
              "The coefficient of determination R² and intra-class correlation coefficient from generalized linear "
              "mixed-effects models revisited and expanded",
              "Journal of the Royal Society Interface, 14", "(134), 20170213"),
    Reference(r"risk-sensitive temporal-difference \(RSTD\)( learning)? model", "Niv et al.",
              "Niv, Y., Edlund, J. A., Dayan, P., & O’Doherty, J. P.", 2012,
              "Neural prediction errors reveal a risk-sensitive reinforcement-learning process in the human brain",
              "Journal of Neuroscience, 32", "(2), 551–562"),
    Reference("Pearce-Hall learning model", "Pearce & Hall", "Pearce, J. M., & Hall, G.", 1980,
              "A model for Pavlovian learning: Variations in the effectiveness of conditioned but not of "
              "unconditioned stimuli",
              "Psychological Review, 87", "(6), 532–552"),
    Reference("[Pp]rotected exceedance( probabilit\\w+)?", "Rigoux et al.",
              "Rigoux, L., Stephan, K. E., Friston, K. J., & Daunizeau, J.", 2014,
              "Bayesian model selection for group studies – revisited", "NeuroImage, 84", ", 971–985"),
    Reference("JZS( prior)?|Rouder", "Rouder et al.",
              "Rouder, J. N., Speckman, P. L., Sun, D., Morey, R. D., & Iverson, G.", 2009,
              "Bayesian t tests for accepting and rejecting the null hypothesis",
              "Psychonomic Bulletin & Review, 16", "(2), 225–237"),
    Reference("Satterthwaite('s)?( degrees of freedom| df)?", "Satterthwaite", "Satterthwaite, F. E.", 1946,
              "An approximate distribution of estimates of variance components",
              "Biometrics Bulletin, 2", "(6), 110–114"),
    Reference("Simonsohn", "Simonsohn", "Simonsohn, U.", 2018,
              "Two lines: A valid alternative to the invalid testing of U-shaped relationships with quadratic "
              "regressions",
              "Advances in Methods and Practices in Psychological Science, 1", "(4), 538–555"),
    Reference("Stephan et al", "Stephan et al.",
              "Stephan, K. E., Penny, W. D., Daunizeau, J., Moran, R. J., & Friston, K. J.", 2009,
              "Bayesian model selection for group studies", "NeuroImage, 46", ", 1004–1017"),
    Reference("R-hat", "Vehtari et al.", "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C.", 2021,
              "Rank-normalization, folding, and localization: An improved R-hat for assessing convergence of MCMC",
              "Bayesian Analysis, 16", "(2), 667–718"),
    Reference(r"\bWAIC\b", "Watanabe", "Watanabe, S.", 2010,
              "Asymptotic equivalence of Bayes cross validation and widely applicable information criterion in "
              "singular learning theory",
              "Journal of Machine Learning Research, 11", ", 3571–3594"),
    Reference("Zou's( 95% interval)?", "Zou", "Zou, G. Y.", 2007,
              "Toward using confidence intervals to compare correlations",
              "Psychological Methods, 12", "(4), 399–413"),
]
# fmt: on


class Bibliography:
    """The references that a text has called for so far."""

    def __init__(self) -> None:
        self._cited: set[Reference] = set()

    def citing(self, sentence: str) -> str:
        """The sentence, citing each work that it is the first to need."""
        for work in REFERENCES:
            if work not in self._cited and (cue := re.search(work.cue, sentence)):
                self._cited.add(work)
                if f", {work.year}" not in sentence:
                    sentence = f"{sentence[: cue.end()]} ({work.cited}, {work.year}){sentence[cue.end() :]}"
        return sentence

    @property
    def listed(self) -> list[Reference]:
        return [each for each in REFERENCES if each in self._cited]
