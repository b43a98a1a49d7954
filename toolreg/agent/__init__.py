"""A small loop between a model and a toolbox."""
