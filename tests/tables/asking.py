import io

from appliance.tables.delimited import delimited_grid
from appliance.tables.query import answer

SUM = "select sum(amount) from t"


def ask(text, sql=SUM):
    """The lines of the result."""
    return answer([delimited_grid(lambda: io.StringIO(text, newline=None))], sql).split("\n")
