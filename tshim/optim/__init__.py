"""Optimizers, learning rate schedules and weight averaging."""

from tshim.optim import lr_scheduler, swa_utils
from tshim.optim._adafactor import Adafactor
from tshim.optim._from_optax import from_optax
from tshim.optim._muon import Muon
from tshim.optim._stateless import swap_in_optimizer_params_and_state
from tshim.optim.adadelta import Adadelta
from tshim.optim.adagrad import Adagrad
from tshim.optim.adam import Adam
from tshim.optim.adamax import Adamax
from tshim.optim.adamw import AdamW
from tshim.optim.asgd import ASGD
from tshim.optim.lbfgs import LBFGS
from tshim.optim.nadam import NAdam
from tshim.optim.optimizer import Optimizer
from tshim.optim.radam import RAdam
from tshim.optim.rmsprop import RMSprop
from tshim.optim.rprop import Rprop
from tshim.optim.sgd import SGD
from tshim.optim.sparse_adam import SparseAdam

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "from_optax",
    "lr_scheduler",
    "swa_utils",
    "swap_in_optimizer_params_and_state",
]
