"""Using a model or the layer on large inputs: tiles, probabilities, maps, region tables and export."""
