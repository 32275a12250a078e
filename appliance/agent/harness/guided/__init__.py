"""The harness for small models: code finds the files and checks the work, and the model fills in short forms."""
