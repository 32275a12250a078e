"""The laptop's side of `--here`: sending a folder, and applying and undoing runs in it. Portable, and light."""
