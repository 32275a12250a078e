"""Getting a model onto the box: what suits the hardware, downloading, converting and registering."""
