"""Reading config.toml."""

from appliance.core.config import Config
from appliance.core.documents import parse_toml
from appliance.core.errors import UsageError
from appliance.core.home import Home


def load_config(home: Home) -> Config:
    try:
        return parse_toml(Config, home.config_file.read_bytes(), str(home.config_file))
    except FileNotFoundError:
        raise UsageError(f"there is no {home.config_file}; run `appliance init` to make one") from None
    except OSError as error:
        raise UsageError(f"cannot read {home.config_file}: {error.strerror}") from None
