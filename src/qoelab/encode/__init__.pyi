from ._api.ladder import build_ladder as build_ladder
from ._api.search import search_crf as search_crf
from ._results import CrfSearch as CrfSearch
from ._results import Ladder as Ladder
