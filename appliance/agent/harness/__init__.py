"""The ways of putting a run to a model, and the profiles that choose among them."""
