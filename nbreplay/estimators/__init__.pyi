# The public names. `__init__.py` reads this file, and imports each on first use.

from .functions import clipped_dr as clipped_dr
from .functions import clipped_ips as clipped_ips
from .functions import cressie_read as cressie_read
from .functions import dm as dm
from .functions import dr as dr
from .functions import dr_replay as dr_replay
from .functions import dr_shrink as dr_shrink
from .functions import empirical_likelihood as empirical_likelihood
from .functions import ips as ips
from .functions import replay as replay
from .functions import sndr as sndr
from .functions import snips as snips
from .functions import subgaussian_dr as subgaussian_dr
from .functions import subgaussian_ips as subgaussian_ips
from .functions import switch_dr as switch_dr
from .intervals import Estimate as Estimate
