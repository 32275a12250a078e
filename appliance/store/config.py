"""Reading config.toml and mcp.json."""

from appliance.core.config.home import Home
from appliance.core.config.mcp_servers import McpFile
from appliance.core.config.schema import Config
from appliance.core.errors import UsageError
from appliance.core.formats.parsing import parse_json, parse_toml
from appliance.core.io.files import read_small


def load_config(home: Home) -> Config:
    try:
        config = parse_toml(Config, read_small(home.config_file), str(home.config_file))
        listed = {}
        if home.mcp_file.exists():
            listed = parse_json(McpFile, read_small(home.mcp_file), str(home.mcp_file)).servers
    except FileNotFoundError:
        raise UsageError(f"there is no {home.config_file}; run `appliance init` to make one") from None
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    if twice := listed.keys() & config.mcp_servers.keys():
        raise UsageError(f"the MCP server {min(twice)} is in both config.toml and mcp.json")
    servers = {name: server for name, server in (config.mcp_servers | listed).items() if not server.disabled}
    return config.model_copy(update={"mcp_servers": servers})
