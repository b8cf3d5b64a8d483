from .core.errors import RlmemError as RlmemError
from .core.result import Result as Result
from .data.joins import join as join
from .data.reading import read_table as read_table
from .learning.comparison import compare_learning as compare_learning
from .learning.fitting import fit_learning as fit_learning
from .learning.models import LearningModel as LearningModel
from .learning.models import Parameter as Parameter
from .learning.predictive import predictive_check as predictive_check
from .learning.recovery import model_recovery as model_recovery
from .learning.recovery import parameter_recovery as parameter_recovery
from .learning.recovery import simulate_recovery as simulate_recovery
from .learning.simulation import simulate_learning as simulate_learning
from .learning.task import Task as Task
from .learning.updates import trial_learning_rates as trial_learning_rates
from .stats.correlations import compare_correlations as compare_correlations
from .stats.correlations import correlation as correlation
from .stats.descriptives import describe as describe
from .stats.detection import d_prime as d_prime
from .stats.location import signed_rank_test as signed_rank_test
from .stats.location import t_test as t_test
from .stats.mediation import mediation as mediation
from .stats.mixed.bootstrap import parametric_bootstrap as parametric_bootstrap
from .stats.mixed.comparison import compare_engines as compare_engines
from .stats.mixed.comparison import compare_models as compare_models
from .stats.mixed.explained import explained_variance as explained_variance
from .stats.mixed.marginal import marginal_contrasts as marginal_contrasts
from .stats.mixed.marginal import marginal_means as marginal_means
from .stats.mixed.marginal import simple_slopes as simple_slopes
from .stats.mixed.model import mixed_model as mixed_model
from .stats.regression import compare_regressions as compare_regressions
from .stats.regression import regression as regression
from .stats.two_lines import two_lines as two_lines

__version__: str
__all__: list[str]
