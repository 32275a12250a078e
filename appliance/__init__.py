"""An AI agent that lives on a box at home. The public Python API is `appliance.client`; the rest is internal."""
