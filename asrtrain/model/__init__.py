"""The model: feature extractor, input pipeline, scorer and units."""
