from .cross_validation import study as study
from .data.cohort import Cohort as Cohort
from .data.sources import read_cohort as read_cohort
from .models.risk import RiskModel as RiskModel
from .models.risk import train as train
from .report.pages import write_stay_report as write_stay_report
from .report.pages import write_study_report as write_study_report
from .stay import explain_stay as explain_stay
